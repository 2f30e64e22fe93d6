package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

const manualPath = "../../docs/configuration.md"

var update = flag.Bool("update", false, "rewrite the tables in "+manualPath)

func TestManualMatchesTheDefinitions(t *testing.T) {
	content, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	manual := string(content)
	for name, table := range map[string]string{
		"broker":            brokerTable(ownSettings),
		"group coordinator": brokerTable(groupCoordinatorSettings),
		"transaction":       brokerTable(transactionSettings),
		"topic":             topicTable(false),
		"inert topic":       topicTable(true),
		"refused":           refusalTable(),
	} {
		start, end := "<!-- generated: "+name+" settings -->\n", "<!-- end -->"
		before, rest, hasStart := strings.Cut(manual, start)
		_, after, hasEnd := strings.Cut(rest, end)
		if !hasStart || !hasEnd {
			t.Fatalf("%s has no place for the %s settings", manualPath, name)
		}
		manual = before + start + table + end + after
	}
	if *update {
		if err := os.WriteFile(manualPath, []byte(manual), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if manual != string(content) {
		t.Errorf("%s is stale; run: go test ./internal/config -update", manualPath)
	}
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func heading(cells ...string) string {
	return row(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

func code(names ...string) string {
	if len(names) == 0 {
		return ""
	}
	return "`" + strings.Join(names, "`, `") + "`"
}

func (d *definition) cells() []string {
	fallback, allowed := code(d.fallback), typeNames[d.kind]
	switch d.fallback {
	case unset:
		fallback = "unset"
	case "":
		fallback = "empty"
	case maxLong:
		fallback = "2⁶³−1"
	}
	if d.rule.text != "" {
		allowed = fmt.Sprintf("%s: %s", allowed, d.rule.text)
	}
	return []string{code(d.name), fallback, allowed, d.doc}
}

func brokerTable(settings []definition) string {
	rows := []string{heading("Setting", "Default", "Values", "Meaning")}
	for _, d := range settings {
		rows = append(rows, row(d.cells()...))
	}
	return strings.Join(rows, "")
}

func topicTable(inert bool) string {
	rows := []string{heading("Setting", "Default", "Values", "Meaning", "Broker default")}
	for _, d := range topicSettings.all {
		if d.inert == inert {
			rows = append(rows, row(append(d.cells(), code(d.inherits...))...))
		}
	}
	return strings.Join(rows, "")
}

func refusalTable() string {
	rows := []string{heading("Settings", "Accepted only as", "Reason")}
	for _, r := range refusals {
		rows = append(rows, row(strings.ReplaceAll(code(r.names...), ".`", ".*`"), r.harmless.text, r.reason))
	}
	return strings.Join(rows, "")
}
