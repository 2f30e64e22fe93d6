package config

import (
	"fmt"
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
		"topic settings":             topicTable(),
		"inert topic settings":       inertTopicList(),
		"group settings":             groupTable(),
		"foreign settings":           foreignList(),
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
	fallback, meaning := code(d.fallback), d.doc
	switch d.fallback {
	case unset, "":
		fallback = ""
	case maxLong:
		fallback = "2⁶³−1"
	}
	// A bound that any sensible value meets is left to the error that names it.
	if text := d.rule.text; !slices.Contains([]string{"", "at least 0", "at least 1", "a path"}, text) {
		meaning += fmt.Sprintf(" (%s)", text)
	}
	return []string{code(d.name), fallback, meaning}
}

func brokerTable(settings []definition) string {
	rows := []string{heading("Setting", "Default", "Meaning")}
	for _, d := range settings {
		cells := d.cells()
		cells[0] += map[bool]string{true: "†"}[d.dynamic] + map[bool]string{true: "‡"}[d.perListener]
		rows = append(rows, row(cells...))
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

// foreignList names each large family once. It leaves out the placing settings.
func foreignList() string {
	families := []string{"controller.performance.", "errors.", "group.share.", "group.streams.", "internal.metadata.", "metadata.max.", "metrics.",
		"remote.log.manager.", "remote.log.metadata.", "remote.log.reader.", "remote.log.storage.manager.", "share."}
	var names []string
	for _, d := range foreignSettings().all {
		if i := slices.IndexFunc(families, func(prefix string) bool { return strings.HasPrefix(d.name, prefix) }); i >= 0 {
			names = append(names, families[i]+"*")
		} else if !slices.Contains(Placing, d.name) {
			names = append(names, d.name)
		}
	}
	slices.Sort(names)
	return code(slices.Compact(names)...) + "\n"
}

func topicTable() string {
	rows := []string{heading("Setting", "Default", "Meaning", "Broker default")}
	for _, d := range topicSettings.all {
		if !d.inert {
			rows = append(rows, row(append(d.cells(), code(d.inherits...))...))
		}
	}
	return strings.Join(rows, "")
}

func inertTopicList() string {
	var names []string
	for _, d := range topicSettings.all {
		if d.inert {
			names = append(names, d.name)
		}
	}
	return code(names...) + "\n"
}

func refusalTable() string {
	rows := []string{heading("Settings", "Accepted only as", "Reason")}
	for _, r := range refusals {
		rows = append(rows, row(strings.ReplaceAll(code(r.names...), ".`", ".*`"), r.harmless.text, r.reason))
	}
	return strings.Join(rows, "")
}
