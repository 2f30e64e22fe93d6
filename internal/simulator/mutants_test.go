package simulator

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/penstock-broker/penstock/internal/mutant"
)

const (
	controllerFile   = "internal/cluster/controller.go"
	rulesFile        = "internal/cluster/controller_rules.go"
	editsFile        = "internal/cluster/controller_edits.go"
	leadersFile      = "internal/cluster/controller_leaders.go"
	reassignmentFile = "internal/cluster/controller_reassignment.go"
	applyFile        = "internal/cluster/apply.go"
	replicaFile      = "internal/replica/replica.go"
	leaderFile       = "internal/replica/leader.go"
	followerFile     = "internal/replica/follower.go"
)

func bug(name, file, old, replacement string) mutant.Mutation {
	return mutant.Mutation{Name: name, File: file, Old: old, New: replacement}
}

// quickBugs is how many of bugs, from the first, are planted unless PENSTOCK_TEST_SIMULATOR_MUTANTS is "all". Each takes a build.
const quickBugs = 2

var bugs = []mutant.Mutation{
	bug("an unclean stop is trusted", controllerFile, "p.distrust(b.ID)", ""),
	bug("the high watermark ignores a proposed member", leaderFile, "f.standing != outside {\n\t\t\tcommitted", "f.standing == inISR {\n\t\t\tcommitted"),

	bug("a wiped disk is only an unclean stop", controllerFile, "p.noteWiped(b.ID)", "p.distrust(b.ID)"),
	bug("a registration precedes what it causes", controllerFile,
		"append(edits.records(), brokerStarted(cmp.Or(im.ClusterID, r.ClusterID), b))",
		"append([]record{brokerStarted(cmp.Or(im.ClusterID, r.ClusterID), b)}, edits.records()...)"),
	bug("a restarted broker joins the ISR on its old fetch", rulesFile, " && p.im.Broker(m.ID).Epoch == m.Epoch", ""),
	bug("a refusal leaves the partition epoch", rulesFile, "p.answered = true", ""),
	bug("nobody is eligible", rulesFile, "slices.Concat(p.Eligible, p.ISR), isr...", "p.Eligible, isr..."),
	bug("an eligible replica stays so after an unclean stop", rulesFile, "p.Eligible = without(p.Eligible, id)", ""),
	bug("eligible replicas stay so for ever", rulesFile, "if len(p.ISR) >= p.MinInSync(p.settings) {", "if false {"),
	bug("the last leader beats an eligible replica", rulesFile, "case slices.Contains(p.Eligible, p.LastLeader):", "case len(p.lastLeader()) > 0:"),
	bug("every election may be unclean", rulesFile, "if !p.unclean {", "if false {"),
	bug("a removed replica starts no leader epoch", editsFile, " || len(without(older.Replicas, p.Replicas...)) > 0", ""),
	bug("a proposal's partition epoch is not checked", leadersFile, " && p.PartitionEpoch == change.PartitionEpoch", ""),
	bug("a preferred leader need not be in sync", leadersFile, "slices.Contains(p.ISR, preferred)", "slices.Contains(p.Replicas, preferred)"),
	bug("a reassignment ends with too few in sync", reassignmentFile, "len(isr) < min(p.settings.MinInSyncReplicas, len(target))", "len(isr) < 1"),
	bug("a cancellation drops replicas that are relied on", reassignmentFile, "slices.Concat(original, p.ISR, p.Eligible, p.LastKnownEligible)", "slices.Concat(original, []int32{p.Leader})"),
	bug("a restarted leader keeps its epoch", applyFile, "p.LeaderEpoch++", ""),

	bug("the high watermark moves while replicas are eligible", replicaFile, " || p.HasEligible", ""),
	bug("the high watermark moves with too few in sync", leaderFile, " || r.placement.Short()", ""),
	bug("the leader commits what it has not synced", leaderFile, "r.Advance(log.DurableOffset)\n\treturn nil, nil", "r.Advance(log.EndOffset)\n\treturn nil, nil"),
	bug("a new epoch recalls the followers' progress", replicaFile, "r.followers, r.epochStartOffset = nil, log.EndOffset", "r.epochStartOffset = log.EndOffset"),
	bug("a proposal is forgotten at any change of metadata", replicaFile, "if newEpoch || next.PartitionEpoch != r.placement.PartitionEpoch {", "if true {"),
	bug("a follower joins below the epoch's start", leaderFile, "max(r.highWatermark, r.epochStartOffset)", "r.highWatermark"),
	bug("a follower joins below the high watermark", leaderFile, "max(r.highWatermark, r.epochStartOffset)", "r.epochStartOffset"),
	bug("a fetch from an old epoch counts", leaderFile, "case fetch.LeaderEpoch < r.placement.LeaderEpoch:", "case false:"),
	bug("a fetch from a later epoch counts", leaderFile, "case fetch.LeaderEpoch > r.placement.LeaderEpoch:", "case false:"),
	bug("logs are compared by length alone", followerFile, "shared.Epoch == at.LastEpoch && shared.EndOffset >= at.EndOffset", "log.EndOffset >= at.EndOffset"),
	bug("an epoch that the leader has deleted is taken to match", followerFile, " || at.LastEpoch < epochs[0].Epoch", ""),
	bug("a follower's high watermark passes its log", followerFile, "min(leaderHighWatermark, endOffset)", "leaderHighWatermark"),
}

var caught = regexp.MustCompile(`seed \d+ fails .*`)

func TestPlantedBugsAreCaught(t *testing.T) {
	for i, m := range bugs {
		t.Run(m.Name, func(t *testing.T) {
			// Every mutation is made, if not built, so that the table keeps up with the code.
			overlay, err := m.Overlay(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			if i >= quickBugs && os.Getenv("PENSTOCK_TEST_SIMULATOR_MUTANTS") != "all" {
				return
			}
			command := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-vet=off", "-overlay", overlay, "-run", "^TestSeeds$", ".")
			command.Env = append(os.Environ(), firstSeedVariable+"=1", seedsVariable+"=3000")
			output, _ := command.CombinedOutput() // a failure to build fails too, so only the text tells
			failure := caught.Find(output)
			if failure == nil {
				t.Fatalf("it was not caught:\n%s", output)
			}
			t.Logf("%s", failure)
		})
	}
}
