//go:build chaos

package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/mutant"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
	"github.com/penstock-broker/penstock/tools/internal/history"
)

// plantedBugs each come with the faults that bring them out, and with what the checks must then report.
var plantedBugs = []struct {
	mutant.Mutation
	faults string
	want   history.Kind
}{
	{mutant.Mutation{
		Name: "a leader acknowledges before its followers", File: "internal/partition/acknowledge.go",
		Old: "case highWatermark >= a.EndOffset:", New: "case highWatermark >= 0:",
	}, "isolate,isolate,isolate", history.Lost},
	{mutant.Mutation{
		Name: "the high watermark ignores followers", File: "internal/replica/leader.go",
		Old: "committed = min(committed, f.endOffset)", New: "",
	}, "isolate,isolate,isolate", history.Changed},
	{mutant.Mutation{
		Name: "a follower keeps what its leader lacks", File: "internal/replica/follower.go",
		Old: "shared.Epoch == at.LastEpoch && shared.EndOffset >= at.EndOffset", New: "log.EndOffset >= at.EndOffset",
	}, "isolate,isolate,isolate", history.Diverged},
	{mutant.Mutation{
		Name: "a follower forgets sequence numbers", File: "internal/partition/follow.go",
		Old: "if b.ProducerID() >= 0 {", New: "if b.Transactional() {",
	}, "lose-answers,lose-answers,lose-answers", history.Duplicated},
	{mutant.Mutation{
		Name: "a follower forgets transactions", File: "internal/partition/follow.go",
		Old: "if b.ProducerID() >= 0 {", New: "if b.ProducerID() >= 0 && !b.Transactional() {",
	}, "kill,kill", history.AbortedRead},
	{mutant.Mutation{
		Name: "the next replica leads, in sync or not", File: "internal/cluster/controller_rules.go",
		Old: "func (p *edit) elect() {", New: `func (p *edit) elect() {
			if next := without(p.Replicas, p.LastLeader)[0]; p.active(next) {
				p.setISR([]int32{next})
				p.lead(next)
			}
			return`,
	}, "strand,strand", history.Lost},
	{mutant.Mutation{
		Name: "a commit marker reaches other brokers as an abort", File: "internal/broker/markers.go",
		Old: "return outcomesOf(b.WriteMarkers(", New: "request.Marker.Commit = false; return outcomesOf(b.WriteMarkers(",
	}, "kill", history.Torn},
	{mutant.Mutation{
		Name: "a coordinator answers before its followers", File: "internal/partition/acknowledge.go",
		Old: "return p.Committed(&a) })", New: "return p.Durable(&a) })",
	}, "isolate,isolate,isolate,isolate,isolate", history.Rewound},
}

func TestPlantedBugsFitTheCode(t *testing.T) {
	for _, bug := range plantedBugs {
		if err := bug.Check(); err != nil {
			t.Error(err)
		}
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	if !*planted {
		t.Skip("takes minutes: make chaos-planted")
	}
	requireIsolation(t)
	for _, bug := range plantedBugs {
		t.Run(bug.Name, func(t *testing.T) {
			t.Parallel()
			dir := scratch(t)
			overlay, err := bug.Overlay(dir)
			fixture.Must(t, "plant the bug", err)
			mutated := filepath.Join(dir, "penstock")
			_, _, err = harness.Run(t.Context(), harness.Command("go", "build", "-overlay", overlay, "-o", mutated, "../../cmd/penstock"))
			fixture.Must(t, "build the broker", err)

			// The run's own tmpfs hides this one, so the binary goes by a descriptor.
			file, err := os.Open(mutated)
			fixture.Must(t, "open the binary", err)
			defer file.Close()
			path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd())
			output, _, err := harness.Run(t.Context(), harness.Command(os.Args[0], "-test.run=^TestChaos$", "-test.timeout=10m",
				"-penstock", path, "-faults", bug.faults, "-seed", fmt.Sprint(*firstSeed), "-keep="))
			_, report, found := strings.Cut(output, string(bug.want)+": ")
			if err == nil || !found {
				t.Fatalf("the run did not fail with %q:\n%s", bug.want, output)
			}
			report, _, _ = strings.Cut(report, "\n")
			t.Logf("%s: %s", bug.want, report)
		})
	}
}
