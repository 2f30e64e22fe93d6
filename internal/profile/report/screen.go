package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	bold   = "\x1b[1m"
	normal = "\x1b[m"
	// The tables that grow show this many rows on a screen.
	screenOperations = 4
	screenRows       = 3
)

// screen returns as much of the view as fits a window, in whole sections.
func (v *view) screen(columns, rows int) []string {
	var stages []section
	for _, op := range v.Operations {
		stages = append(stages, op.stagesText())
	}
	busiest := min(len(stages), 1)
	// A taller window lists more before it shows more operations' stages.
	extra := max(rows-40, 0) / 4
	head := []section{v.headText(), v.gapsBrief(), v.summaryText(screenOperations + extra)}
	briefs := []section{v.kernelBrief(screenRows + extra), v.slowBrief(screenRows + extra), v.overheadBrief()}

	// The last row says what was left out.
	room, leftOut := rows, 0
	for _, group := range [][]section{head, stages[:busiest], briefs, stages[busiest:]} {
		for i, s := range group {
			switch {
			case len(s) == 0:
			case len(s)+1 <= room:
				room -= len(s) + 1
			default:
				group[i] = nil
				leftOut++
			}
		}
	}

	var lines []string
	for _, s := range slices.Concat(head, stages, briefs) {
		for i, line := range s {
			if line = clip(line, columns); i == 0 {
				line = bold + line + normal
			}
			lines = append(lines, line)
		}
		if len(s) > 0 {
			lines = append(lines, "")
		}
	}
	footer := "Ctrl-C ends the profile and prints the whole report."
	if leftOut > 0 {
		footer = "A taller window shows more. " + footer
	}
	return append(lines[:min(len(lines), rows-1)], clip(footer, columns))
}

func (v *view) gapsBrief() (s section) {
	for _, gap := range v.Gaps {
		s = append(s, "Not available: "+gap.What)
	}
	return s
}

// kernelBrief gives each part as a share of the reactor's busy time.
func (v *view) kernelBrief(maxRows int) section {
	if len(v.Reactors) == 0 {
		return nil
	}
	rows := [][]string{{"The kernel's part", "busy", "of which: runnable", "blocked", "page faults", "system calls"}}
	for _, r := range v.Reactors[:min(len(v.Reactors), maxRows)] {
		row := []string{"  " + r.Name, r.BusyShare}
		for _, part := range r.Parts {
			row = append(row, cmp.Or(part.Share, part.Time))
		}
		rows = append(rows, row)
	}
	s := align(rows, "lrrrrr")
	if more := len(v.Reactors) - maxRows; more > 0 {
		s = append(s, fmt.Sprintf("  and %d more", more))
	}
	return s
}

func (v *view) slowBrief(maxRows int) section {
	if v.Slow == nil {
		return nil
	}
	var rows [][]string
	for _, r := range v.Slow.Requests[:min(len(v.Slow.Requests), maxRows)] {
		rows = append(rows, []string{"  " + r.Total, r.Protocol + " " + r.Operation, r.Cause, strings.Join(r.origin(), ", ")})
	}
	return append(section{v.Slow.Summary}, align(rows, "rlll")...)
}

func (v *view) overheadBrief() section {
	if len(v.Overhead) == 0 {
		return nil
	}
	rows := [][]string{{"Protocol overhead", "decode", "encode", "of work", "framing", "of bytes"}}
	for _, o := range v.Overhead[:min(len(v.Overhead), screenRows)] {
		for i, protocol := range []string{Kafka, Native} {
			if side := o.Sides[i]; side.Count != "" {
				rows = append(rows, []string{"  " + protocol + " " + o.Operation, side.Decode, side.Encode, side.TimeShare, side.Framing, side.ByteShare})
			}
		}
	}
	return align(rows, "lrrrrr")
}

// clip cuts a line to the window. Every character that may be wide counts as two columns.
func clip(line string, columns int) string {
	const firstWide = 0x1100
	for at, r := range line {
		if columns--; r >= firstWide && r != '█' && r != '…' {
			columns--
		}
		if columns < 0 {
			return line[:at]
		}
	}
	return line
}
