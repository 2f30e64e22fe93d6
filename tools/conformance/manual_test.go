package conformance

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/manualtest"
)

const manualPath = "../../docs/kafka-compatibility.md"

func TestManualMatchesTheBroker(t *testing.T) {
	ranges := startInProcess(t).ranges
	manualtest.Check(t, manualPath, "./tools/conformance", map[string]string{
		"served": servedTable(ranges), "omitted": omittedTable(t, ranges), "differences": differenceTable(),
	})
}

// kafkaSpelling undoes kmsg's Go spelling of the names.
var kafkaSpelling = strings.NewReplacer("ID", "Id", "ACL", "Acl", "SASL", "Sasl", "SCRAM", "Scram", "PartitionAssignments", "PartitionReassignments")

func servedTable(ranges map[kmsg.Key]versionRange) string {
	table := "| Key | API | Versions |\n|---|---|---|\n"
	for _, key := range slices.Sorted(maps.Keys(ranges)) {
		table += fmt.Sprintf("| %d | %s | %s |\n", key, kafkaSpelling.Replace(key.Name()), ranges[key])
	}
	return table
}

func omittedTable(t *testing.T, ranges map[kmsg.Key]versionRange) string {
	table := "| APIs | Reason |\n|---|---|\n"
	for _, o := range omissions {
		var names []string
		for _, key := range o.keys {
			if _, served := ranges[key]; served {
				t.Errorf("%s is served: take it out of the omissions, and give it a scenario", key.Name())
			}
			names = append(names, kafkaSpelling.Replace(key.Name()))
		}
		table += fmt.Sprintf("| %s | %s |\n", strings.Join(names, ", "), o.reason)
	}
	return table
}

func differenceTable() string {
	table := "| When | Penstock | Kafka | Reason |\n|---|---|---|---|\n"
	for _, d := range differences {
		table += fmt.Sprintf("| %s | %s | %s | %s |\n", d.when, d.penstock, d.kafka, d.reason)
	}
	return table
}
