package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/manualtest"
)

const manualPath = "../../docs/configuration.md"

func TestManualMatchesTheDefinitions(t *testing.T) {
	manualtest.Check(t, manualPath, "./internal/config", map[string]string{
		"broker settings":            brokerTable(ownSettings),
		"listener settings":          brokerTable(listenerSettings),
		"security settings":          brokerTable(securitySettings),
		"replication settings":       brokerTable(replicationSettings),
		"group coordinator settings": brokerTable(groupCoordinatorSettings),
		"transaction settings":       brokerTable(transactionSettings),
		"topic settings":             topicTable(false),
		"inert topic settings":       topicTable(true),
		"group settings":             groupTable(),
		"foreign settings":           foreignTable(),
		"refused settings":           refusalTable(),
	})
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
	rows := []string{heading("Setting", "Default", "Values", "Meaning", "Dynamic")}
	for _, d := range settings {
		cells := d.cells()
		cells[0] += map[bool]string{true: "‡"}[d.perListener]
		rows = append(rows, row(append(cells, map[bool]string{true: "yes"}[d.dynamic])...))
	}
	return strings.Join(rows, "")
}

func groupTable() string {
	rows := []string{heading("Setting", "Broker default", "Least", "Most")}
	for _, d := range groupSettings.all {
		least, most := boundsOf(d.name)
		rows = append(rows, row(code(d.name), code(d.inherits...), code(least), code(most)))
	}
	return strings.Join(rows, "")
}

// foreignTable has a row for each first word. It leaves out the placing settings.
func foreignTable() string {
	byWord := make(map[string][]string)
	for _, d := range foreignSettings().all {
		if !slices.Contains(Placing, d.name) {
			word, _, _ := strings.Cut(d.name, ".")
			byWord[word] = append(byWord[word], code(d.name)+map[bool]string{true: "†"}[d.dynamic])
		}
	}
	rows := []string{heading("Prefix", "Settings")}
	for _, word := range slices.Sorted(maps.Keys(byWord)) {
		rows = append(rows, row(word, strings.Join(byWord[word], ", ")))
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
