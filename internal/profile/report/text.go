package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	textColumns = 80
	barColumns  = 12
	// maxSlowPrinted keeps the rest of the report within reach of a scroll bar.
	maxSlowPrinted = 20
)

// section is a heading and the lines under it.
type section []string

// WriteText writes the report as plain text, without escape sequences.
func WriteText(w io.Writer, r *Report) error {
	v := newView(r)
	sections := []section{v.headText(), v.gapsText(), v.summaryText(len(v.Operations))}
	for _, op := range v.Operations {
		sections = append(sections, op.stagesText())
	}
	sections = append(sections, v.kernelText(), v.overheadText(), v.slowText())

	var blocks []string
	for _, s := range sections {
		if len(s) > 0 {
			blocks = append(blocks, strings.Join(s, "\n")+"\n")
		}
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

func (v *view) headText() section {
	head := section{"Penstock profile of " + v.Subject, v.Period + ". " + v.Sampling}
	if v.Precision != "" {
		head = append(head, v.Precision)
	}
	return head
}

func (v *view) gapsText() (s section) {
	for _, gap := range v.Gaps {
		s = append(s, "Not available: "+gap.What)
		// Not wrapped, so that a command can be copied.
		s = append(s, hanging("  Why: ", gap.Why)...)
		s = append(s, hanging("  To get it: ", gap.Remedy)...)
	}
	return s
}

func hanging(label string, lines []string) (s section) {
	for _, line := range lines {
		s = append(s, label+line)
		label = strings.Repeat(" ", len(label))
	}
	return s
}

func (v *view) summaryText(maxRows int) section {
	if len(v.Operations) == 0 {
		return section{"No requests were seen."}
	}
	rows := [][]string{{"Requests", "count", "per s", "p50", "p99", "p99.9", "max"}}
	for _, op := range v.Operations[:min(len(v.Operations), maxRows)] {
		rows = append(rows, []string{"  " + op.Protocol + " " + op.Name, op.Requests, op.Rate, op.Whole.P50, op.Whole.P99, op.Whole.P999, op.Whole.Max})
	}
	s := align(rows, "lrrrrrr")
	if more := len(v.Operations) - maxRows; more > 0 {
		s = append(s, fmt.Sprintf("  and %d more", more))
	}
	return s
}

func (op *operationView) stagesText() section {
	if len(op.Stages) == 0 {
		return nil
	}
	rows := [][]string{{op.Protocol + " " + op.Name, "timed", "p50", "p99", "p99.9", "max", "share", ""}}
	for _, s := range append(slices.Clip(op.Stages), op.Whole) {
		rows = append(rows, []string{"  " + s.Label, s.Count, s.P50, s.P99, s.P999, s.Max, s.Share, bar(s.Percent)})
	}
	return align(rows, "lrrrrrrl")
}

func (v *view) kernelText() section {
	if len(v.Reactors) == 0 {
		return nil
	}
	rows := [][]string{{"The kernel's part", "time", "count", "longest", "share", ""}}
	for _, r := range v.Reactors {
		rows = append(rows, []string{fmt.Sprintf("  %s, busy %s", r.Name, r.BusyShare), r.Busy})
		add := func(indent string, parts []spentView) {
			for _, p := range parts {
				rows = append(rows, []string{indent + p.Label, p.Time, p.Count, p.Max, p.Share, bar(p.Percent)})
			}
		}
		add("    ", r.Parts)
		add("      ", r.Calls)
	}
	s := align(rows, "lrrrrl")
	if v.KernelNote != "" {
		s = append(s, "  "+v.KernelNote)
	}
	return s
}

func (v *view) overheadText() section {
	if len(v.Overhead) == 0 {
		return nil
	}
	var rows [][]string
	for _, o := range v.Overhead {
		rows = append(rows, []string{"  " + o.Operation, Kafka, Native})
		for _, row := range o.Rows() {
			rows = append(rows, []string{"    " + row.Label, row.Cells[0], row.Cells[1]})
		}
	}
	return append(section{"Protocol overhead", "  " + v.OverheadNote}, align(rows, "lrr")...)
}

func (v *view) slowText() section {
	if v.Slow == nil {
		return nil
	}
	s := section{"Slow requests", "  " + v.Slow.Summary + "."}
	var causes [][]string
	for _, cause := range v.Slow.Causes {
		causes = append(causes, []string{"    " + strconv.Itoa(cause.Count), cause.Label})
	}
	s = append(s, align(causes, "rl")...)
	for _, r := range v.Slow.Requests[:min(len(v.Slow.Requests), maxSlowPrinted)] {
		s = append(s, "", fmt.Sprintf("  %s  %s %s at %s: %s", r.Total, r.Protocol, r.Operation, r.At, r.Cause))
		s = append(s, hanging("    from:   ", flow(r.origin()))...)
		s = append(s, hanging("    stages: ", flow(timed(r.Stages)))...)
		s = append(s, hanging("    kernel: ", flow(timed(r.Kernel)))...)
	}
	if more := len(v.Slow.Requests) - maxSlowPrinted; more > 0 {
		s = append(s, "", fmt.Sprintf("  %d faster ones are in the JSON and HTML reports.", more))
	}
	return s
}

func (r *slowRequestView) origin() (phrases []string) {
	if r.Client != "" {
		phrases = append(phrases, "client "+r.Client)
	}
	if r.Topic != "" {
		phrases = append(phrases, "topic "+r.Topic)
	}
	return append(phrases, "reactor "+strconv.Itoa(r.Reactor))
}

func timed(parts []stageView) (phrases []string) {
	for _, part := range parts {
		phrases = append(phrases, part.Label+" "+part.Time)
	}
	return phrases
}

// flow sets a list in lines that fit beside a label.
func flow(phrases []string) (lines []string) {
	const room = textColumns - len("    stages: ") - len(", ,")
	for i, phrase := range phrases {
		switch last := len(lines) - 1; {
		case i == 0:
			lines = append(lines, phrase)
		case utf8.RuneCountInString(lines[last]+phrase) <= room:
			lines[last] += ", " + phrase
		default:
			lines[last] += ","
			lines = append(lines, phrase)
		}
	}
	return lines
}

func bar(percent float64) string { return strings.Repeat("█", int(percent*barColumns/100+0.5)) }

// align pads cells to the left or right, by the letter of their column.
func align(rows [][]string, sides string) section {
	widths := make([]int, len(sides))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	lines := make(section, len(rows))
	for n, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if sides[i] == 'l' {
				cells[i] = fmt.Sprintf("%-*s", widths[i], cell)
			} else {
				cells[i] = fmt.Sprintf("%*s", widths[i], cell)
			}
		}
		lines[n] = strings.TrimRight(strings.Join(cells, "  "), " ")
	}
	return lines
}
