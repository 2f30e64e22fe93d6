package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// absent fills the cell of a figure that was not measured.
const absent = "–"

// table is lines of cells, the first being the heading.
type table [][]string

// tables lays the section out, naming each row as label says.
func (s *Section) tables(label func(Row) string) []table {
	verdicts := table{{"Workload", "Target", "Measured", "Result"}}
	figures := table{append([]string{"Workload", "Median (lowest–highest)"}, s.Contenders...)}
	facts := table{{"Condition", "Value"}}
	for _, fact := range s.Facts {
		facts = append(facts, []string{fact.Name, fact.Value})
	}
	for _, row := range s.Rows {
		judgesSeveral := slices.ContainsFunc(row.Verdicts, func(v Verdict) bool { return v.Contender != row.Verdicts[0].Contender })
		for _, verdict := range row.Verdicts {
			goal, measured := verdict.describe()
			if judgesSeveral {
				goal = verdict.Contender + ": " + goal
			}
			verdicts = append(verdicts, []string{label(row), goal, measured, string(verdict.Outcome)})
		}
		name := label(row)
		for _, figure := range row.Figures {
			figures = append(figures, append([]string{name, figure.String()}, figure.cells(s.Contenders)...))
			name = ""
		}
		if len(row.Notes) > 0 {
			facts = append(facts, []string{"`" + row.Name + "`", strings.Join(row.Notes, "; ")})
		}
	}
	return slices.DeleteFunc([]table{verdicts, figures, facts}, func(t table) bool { return len(t) == 1 })
}

func (f Figure) cells(contenders []string) []string {
	cells := make([]string, len(contenders))
	for i, contender := range contenders {
		cells[i] = absent
		if summary, ok := f.ByContender[contender]; ok {
			cells[i] = summary.String()
		}
	}
	return cells
}

// WriteText writes the section in columns for a terminal.
func (s *Section) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, t := range s.tables(func(row Row) string { return row.Name }) {
		text.WriteString("\n")
		for _, cells := range t {
			text.WriteString(strings.ReplaceAll(strings.Join(cells, "\t"), "`", "") + "\n")
		}
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(columns, text.String()); err != nil {
		return err
	}
	return columns.Flush()
}

func (s *Section) markdown() string {
	var text strings.Builder
	for _, t := range s.tables(func(row Row) string { return row.Workload }) {
		text.WriteString("\n")
		for i, cells := range t {
			for _, cell := range cells {
				text.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
			}
			text.WriteString("|\n")
			if i == 0 {
				text.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
			}
		}
	}
	return text.String()
}

// Rewrite returns a Markdown document with the section in place of whatever stood between its two markers,
// <!-- results:NAME --> and <!-- /results:NAME -->.
func (s *Section) Rewrite(document string) (string, error) {
	begin, end := "<!-- results:"+s.Name+" -->", "<!-- /results:"+s.Name+" -->"
	before, rest, _ := strings.Cut(document, begin)
	_, after, found := strings.Cut(rest, end)
	if !found || strings.Count(document, begin) > 1 || strings.Count(document, end) > 1 {
		return "", fmt.Errorf("the document needs %s once and, after it, %s once", begin, end)
	}
	return before + begin + "\n" + s.markdown() + "\n" + end + after, nil
}
