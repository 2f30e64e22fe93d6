package report

import (
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"
)

// heatLevels is the number of shades, which report.css defines.
const heatLevels = 8

// heatMap is an operation's latency over time. Places are percentages of the
// plot, from its top left; latency is on a logarithmic scale.
type heatMap struct {
	Cells        []heatCell
	Times, Ticks []heatTick
	// Least and Most are the timed requests a second of the palest and the darkest cell.
	Least, Most string
}

type heatCell struct {
	X, Y, Width, Height float64
	Level               int
	Title               string

	from, to time.Duration
	count    uint64
	interval *Interval
}

type heatTick struct {
	At    float64
	Label string
}

// heatRow returns the half of an octave that holds d. Such rows end where
// buckets do. All that is too short to resolve shares the lowest.
func heatRow(d time.Duration, finest step) (from, to time.Duration) {
	d = max(d, 2*time.Duration(finest), 2)
	height := time.Duration(1) << (bits.Len64(uint64(d)) - 2)
	from = d.Truncate(height)
	return from, from + height
}

func (c *heatCell) rate() float64 {
	return float64(c.count) / (c.interval.To - c.interval.From).Seconds()
}

// HeatMap returns nil if there is nothing to draw.
func (v *view) HeatMap(op operationView) *heatMap {
	cells := v.heatCells(op.timeline)
	if len(cells) == 0 {
		return nil
	}
	least, most := cells[0], cells[0]
	low, high, end := cells[0].from, cells[0].to, v.duration
	for _, c := range cells {
		low, high, end = min(low, c.from), max(high, c.to), max(end, c.interval.To)
		if c.rate() < least.rate() {
			least = c
		} else if c.rate() > most.rate() {
			most = c
		}
	}
	// A decade at least, so that the axis has labels.
	for low, high = low*3/4, high*4/3; high < 10*low; {
		low, high = max(low*3/4, 1), high*4/3+1
	}
	y := func(d time.Duration) float64 {
		return 100 * math.Log(float64(high)/float64(d)) / math.Log(float64(high)/float64(low))
	}
	rateOf := func(c heatCell) string { return formatRate(c.count, c.interval.To-c.interval.From) }
	m := &heatMap{Least: rateOf(least), Most: rateOf(most)}
	for _, c := range cells {
		c.X, c.Y, c.Height = percentOf(c.interval.From, end), y(c.to), y(c.from)-y(c.to)
		c.Width = percentOf(c.interval.To, end) - c.X
		if span := math.Log(most.rate() / least.rate()); span > 0 {
			c.Level = int(math.Round((heatLevels - 1) * math.Log(c.rate()/least.rate()) / span))
		}
		m.Cells = append(m.Cells, c)
	}

	for decade := time.Duration(1); decade <= high && decade < math.MaxInt64/10; decade *= 10 {
		for _, at := range []time.Duration{decade, 2 * decade, 5 * decade} {
			if low <= at && at <= high && at >= time.Duration(v.single) && (at == decade || high < 200*low) {
				m.Ticks = append(m.Ticks, heatTick{y(at), formatExactly(at)})
			}
		}
	}
	for at, every := time.Duration(0), time.Duration(stepOf(end/6)); at <= end; at += every {
		m.Times = append(m.Times, heatTick{percentOf(at, end), fmt.Sprintf("%g s", at.Seconds())})
	}
	return m
}

func (v *view) heatCells(timeline []Interval) (cells []heatCell) {
	lowest, _ := heatRow(0, v.single)
	for i := range timeline {
		interval, counts := &timeline[i], map[time.Duration]uint64{}
		for _, b := range interval.Buckets {
			if from, _ := heatRow(b.middle(), v.single); b.Count > 0 && interval.To > interval.From {
				counts[from] += b.Count
			}
		}
		for _, from := range slices.Sorted(maps.Keys(counts)) {
			_, to := heatRow(from, v.single)
			took := v.single.format(from) + " to " + v.single.format(to)
			if from == lowest {
				took = "under " + v.single.format(to)
			}
			title := fmt.Sprintf("at %s, %s took %s", formatMoment(interval.From), formatCount(counts[from]), took)
			cells = append(cells, heatCell{Title: title, from: from, to: to, count: counts[from], interval: interval})
		}
	}
	return cells
}
