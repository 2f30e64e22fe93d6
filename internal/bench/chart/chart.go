// Package chart draws line and bar charts as SVG that stands alone or goes into a page.
package chart

import (
	"fmt"
	"html"
	"math"
	"strings"
)

const (
	width     = 720.0
	topMargin = 58.0 // for the title and the legend
)

// colours stay apart for readers who cannot tell red from green.
var colours = []string{"#0b6fb8", "#56b4e9", "#d55e00", "#7d8590", "#009e73", "#cc79a7", "#e69f00", "#332288", "#882255", "#44aa99"}

func colour(index int) string { return colours[index%len(colours)] }

type canvas struct{ strings.Builder }

func (c *canvas) add(format string, args ...any) { _, _ = fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) text(x, y float64, anchor, text string) {
	c.add(`<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`, x, y, anchor, html.EscapeString(text))
}

func (c *canvas) rule(x1, y1, x2, y2 float64, colour string) {
	c.add(`<path d="M%.1f %.1fL%.1f %.1f" stroke="%s"/>`, x1, y1, x2, y2, colour)
}

// begin draws the background, the title and the legend.
func begin(title string, names []string, height float64) *canvas {
	c, title := &canvas{}, html.EscapeString(title)
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %g %g" width="%[1]g" role="img" font-family="sans-serif" font-size="12" fill="#1b2129">`, width, height)
	c.add(`<title>%s</title><rect width="100%%" height="100%%" rx="6" fill="#fff"/>`, title)
	c.add(`<text x="16" y="24" font-size="14" font-weight="600">%s</text>`, title)
	x := 16.0
	for i, name := range names {
		c.add(`<rect x="%.1f" y="35" width="10" height="10" rx="2" fill="%s"/>`, x, colour(i))
		c.text(x+14, 44, "start", name)
		x += 26 + 6.8*float64(len([]rune(name)))
	}
	return c
}

func (c *canvas) end() string { return c.String() + "</svg>\n" }

// Axis is a scale. It covers the values that are drawn on it.
type Axis struct {
	Label  string
	Log    bool // otherwise it starts at 0
	Format func(float64) string
}

// scale is an axis fitted to its values.
type scale struct {
	Axis
	ticks []float64
}

func fit(a Axis, lowest, highest float64) scale {
	s := scale{Axis: a}
	if a.Log {
		for power := math.Floor(math.Log10(lowest) + 1e-9); len(s.ticks) < 2 || s.ticks[len(s.ticks)-1] < highest*(1-1e-9); power++ {
			s.ticks = append(s.ticks, math.Pow(10, power))
		}
		return s
	}
	step := math.Pow(10, math.Floor(math.Log10(highest/6)))
	for _, factor := range []float64{2, 2.5, 2} {
		if highest/step > 6 {
			step *= factor
		}
	}
	for i := 0.0; (i-1)*step < highest; i++ {
		s.ticks = append(s.ticks, i*step)
	}
	return s
}

// at returns how far along the axis a value lies, from 0 to 1.
func (s scale) at(value float64) float64 {
	first, last := s.ticks[0], s.ticks[len(s.ticks)-1]
	if s.Log {
		return math.Log(value/first) / math.Log(last/first)
	}
	return value / last
}

// Point must have positive coordinates to be drawn.
type Point struct{ X, Y float64 }

// Series is one line.
type Series struct {
	Name   string
	Points []Point
}

// Lines returns a line chart, or nothing if it would have no point.
func Lines(title string, x, y Axis, series []Series) string {
	const height, left, right, bottom = 360.0, 72.0, width - 32, 312.0
	low, high := Point{math.Inf(1), math.Inf(1)}, Point{}
	var names []string
	for _, s := range series {
		names = append(names, s.Name)
		for _, p := range s.Points {
			if p.X > 0 && p.Y > 0 {
				low, high = Point{min(low.X, p.X), min(low.Y, p.Y)}, Point{max(high.X, p.X), max(high.Y, p.Y)}
			}
		}
	}
	if high.X == 0 {
		return ""
	}
	c, across, up := begin(title, names, height), fit(x, low.X, high.X), fit(y, low.Y, high.Y)
	xOf := func(value float64) float64 { return left + across.at(value)*(right-left) }
	yOf := func(value float64) float64 { return bottom - up.at(value)*(bottom-topMargin-6) }
	for _, tick := range across.ticks {
		c.rule(xOf(tick), topMargin+6, xOf(tick), bottom, "#e1e5ea")
		c.text(xOf(tick), bottom+16, "middle", x.Format(tick))
	}
	for _, tick := range up.ticks {
		c.rule(left, yOf(tick), right, yOf(tick), "#e1e5ea")
		c.text(left-6, yOf(tick)+4, "end", y.Format(tick))
	}
	c.text((left+right)/2, height-12, "middle", x.Label)
	for i, s := range series {
		var path strings.Builder
		for _, p := range s.Points {
			if p.X > 0 && p.Y > 0 {
				_, _ = fmt.Fprintf(&path, "%.1f,%.1f ", xOf(p.X), yOf(p.Y))
				c.add(`<circle cx="%.1f" cy="%.1f" r="2.5" fill="%s"><title>%s</title></circle>`, xOf(p.X), yOf(p.Y), colour(i),
					html.EscapeString(s.Name+": "+y.Format(p.Y)+" at "+x.Format(p.X)))
			}
		}
		c.add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2" pointer-events="none"/>`, path.String(), colour(i))
	}
	return c.end()
}

// Group is a bar for each name. One whose value is not positive is left out.
type Group struct {
	Label  string
	Values []float64
}

// Bars returns a chart of horizontal bars, or nothing if it would have none.
func Bars(title string, axis Axis, names []string, groups []Group) string {
	const left, right, barHeight, gap = 110.0, width - 56, 12.0, 12.0
	highest := 0.0
	for _, g := range groups {
		for _, value := range g.Values {
			highest = max(highest, value)
		}
	}
	if highest == 0 {
		return ""
	}
	groupHeight := barHeight*float64(len(names)) + gap
	bottom := topMargin + groupHeight*float64(len(groups))
	c, across := begin(title, names, bottom+44), fit(axis, 0, highest)
	xOf := func(value float64) float64 { return left + across.at(value)*(right-left) }
	for _, tick := range across.ticks {
		c.rule(xOf(tick), topMargin, xOf(tick), bottom, "#e1e5ea")
		c.text(xOf(tick), bottom+14, "middle", axis.Format(tick))
	}
	c.text((left+right)/2, bottom+34, "middle", axis.Label)
	for row, g := range groups {
		top := topMargin + gap/2 + groupHeight*float64(row)
		c.text(left-8, top+groupHeight/2-2, "end", g.Label)
		for i, value := range g.Values {
			if y := top + barHeight*float64(i); value > 0 {
				c.add(`<rect x="%g" y="%.1f" width="%.1f" height="%g" fill="%s"/>`, left, y, xOf(value)-left, barHeight-1, colour(i))
				c.add(`<text x="%.1f" y="%.1f" font-size="10">%s</text>`, xOf(value)+4, y+9, html.EscapeString(axis.Format(value)))
			}
		}
	}
	return c.end()
}
