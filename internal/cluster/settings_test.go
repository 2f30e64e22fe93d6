package cluster

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/harness/disktest"
)

func setting(scope config.Scope, resource, name, value string) Alteration {
	return Alteration{Resource: Resource{scope, resource}, Edits: []config.Edit{{Name: name, Value: &value}}}
}

// decided applies decisions to im, twice over as after a resend, and returns their codes.
func decided(im *Image, decisions []decision) (codes []errcode.Code) {
	for _, d := range decisions {
		if codes = append(codes, errcode.Of(d.err)); d.record != nil {
			im.apply(*d.record)
			im.apply(*d.record)
		}
	}
	return codes
}

func TestEachBrokerHasItsOwnSettingsAndAllMustAgreeWithADefault(t *testing.T) {
	im := imageWith(t, 2, "a")
	got := decided(im, planAlterations(im, []Alteration{
		setting(config.ScopeBroker, "2", "log.cleaner.max.compaction.lag.ms", "8"),
		setting(config.ScopeBroker, "", "log.cleaner.min.compaction.lag.ms", "9"),
		setting(config.ScopeBroker, "1", "log.cleaner.min.compaction.lag.ms", "9"),
		setting(config.ScopeBroker, "01", "log.roll.ms", "9"),
	}))
	if want := []errcode.Code{errcode.None, errcode.InvalidRequest, errcode.None, errcode.InvalidRequest}; !slices.Equal(got, want) {
		t.Errorf("codes = %v", got)
	}
	if c := im.Topic("a").Config; c.MinCompactionLag != 9*time.Millisecond || c.MaxCompactionLag < time.Hour {
		t.Errorf("on broker 1 the topic has %+v", c)
	}
}

func TestSettingsOfGroupsCountTowardsTheCeilingAndCanAlwaysShrink(t *testing.T) {
	im := imageWith(t, 1, "a")
	var flood []Alteration
	for i := range 600 {
		flood = append(flood, setting(config.ScopeGroup, fmt.Sprint(i, strings.Repeat("g", 30_000)), "consumer.session.timeout.ms", "50000"))
	}
	codes := decided(im, planAlterations(im, flood))
	if codes[0] != errcode.None || codes[len(codes)-1] != errcode.PolicyViolation || im.usage.overrideBytes > maxOverrideBytes {
		t.Fatalf("the first gets %v and the last %v, at %d bytes", codes[0], codes[len(codes)-1], im.usage.overrideBytes)
	}
	bulky := []Alteration{setting(config.ScopeTopic, "a", "leader.replication.throttled.replicas", strings.Repeat("0:1,", 8000)+"0:1")}
	if got := decided(im, planAlterations(im, bulky)); got[0] != errcode.PolicyViolation {
		t.Errorf("a topic gets %v", got)
	}
	for i := range flood {
		flood[i].Edits, flood[i].Replace = nil, true
	}
	if decided(im, planAlterations(im, flood)); im.usage.overrideBytes != 0 || slices.Collect(im.GroupsWithOverrides()) != nil {
		t.Errorf("%d bytes are left", im.usage.overrideBytes)
	}
}

func TestGrowthKeepsTheReplicationFactorAndTheCeiling(t *testing.T) {
	im := startedWith(t, imageWith(t, 3, "other"), "max.partitions=6")
	im.put(planCreation(im, []NewTopic{{Name: "a", Partitions: 1, ReplicationFactor: 2}}, func() TopicID { return TopicID{1} })[0].Topic)
	got := slices.Concat(
		decided(im, planGrowth(im, []Growth{{Topic: "a", Count: 2, Replicas: [][]int32{{1}}}})),
		decided(im, planGrowth(im, []Growth{{Topic: "a", Count: 4}, {Topic: "other", Count: 3}})),
	)
	if want := []errcode.Code{errcode.InvalidReplicaAssignment, errcode.None, errcode.PolicyViolation}; !slices.Equal(got, want) {
		t.Errorf("codes = %v", got)
	}
	var replicas [][]int32
	for _, p := range im.Topic("a").Partitions {
		replicas = append(replicas, p.Replicas)
	}
	if want := [][]int32{{2, 3}, {3, 1}, {1, 3}, {2, 1}}; !reflect.DeepEqual(replicas, want) {
		t.Errorf("replicas = %v", replicas)
	}
}

// Whatever the history, planning changes nothing, older images stay as they were, and a snapshot gives the same image.
func TestAlteredImagesAreImmutableAndSurviveASnapshot(t *testing.T) {
	first := imageWith(t, 2, "a", "b")
	choices := []Alteration{
		setting(config.ScopeTopic, "a", "retention.ms", "1"), setting(config.ScopeTopic, "b", "flush.ms", "2"),
		setting(config.ScopeBroker, "", "log.retention.ms", "3"), setting(config.ScopeBroker, "1", "log.retention.ms", "4"),
		setting(config.ScopeBroker, "2", "log.retention.ms", "5"), setting(config.ScopeBroker, "", "group.consumer.assignment.interval.ms", "6"),
		setting(config.ScopeGroup, "g", "consumer.assignment.interval.ms", "7"), setting(config.ScopeTopic, "a", "retention.ms", "soon"),
	}
	state := func(im *Image) string {
		sealed, _, _ := encodeRecords(im.records(), 1<<20)
		return fmt.Sprint(string(sealed), *im.Topic("a").Config, *im.Topic("b").Config, im.GroupSettings("g"), im.usage)
	}
	rapid.Check(t, func(t *rapid.T) {
		im := first
		for range rapid.IntRange(1, 8).Draw(t, "steps") {
			a := rapid.SampledFrom(choices).Draw(t, "alteration")
			if a.Replace = rapid.Bool().Draw(t, "replace"); rapid.Bool().Draw(t, "clear") {
				a.Edits = nil
			}
			older, before := im, state(im)
			im = im.draft()
			decided(im, planAlterations(older, []Alteration{a}))
			decided(im, planGrowth(older, []Growth{{Topic: "a", Count: rapid.Int32Range(1, 9).Draw(t, "count")}}))
			if state(older) != before {
				t.Fatal("the older image changed")
			}
		}
		restored := &Image{Settings: first.Settings}
		for _, r := range im.records() {
			restored.apply(r)
		}
		if state(restored) != state(im) {
			t.Fatalf("restored %s\nwant %s", state(restored), state(im))
		}
	})
}

func TestFullDiskLetsRetentionBeShortened(t *testing.T) {
	o := optionsAt(t, disktest.Mount(t, diskBytes))
	c := open(t, o)
	create(t, c, topicOf("a", 1))
	disktest.Fill(t, o.Dir.Path)

	wantStorageError(t, c.AlterSettings(t.Context(), []Alteration{setting(config.ScopeTopic, "a", "flush.ms", "1")}, false)[0])
	wantStorageError(t, c.CreatePartitions(t.Context(), []Growth{{Topic: "a", Count: 2}}, false)[0])
	must(t, c.AlterSettings(t.Context(), []Alteration{setting(config.ScopeTopic, "a", "retention.ms", "1")}, false)[0])
	if got := reopen(t, c, o).Image().Topic("a"); len(got.Overrides) != 1 || got.Config.RetentionAge != time.Millisecond || len(got.Partitions) != 1 {
		t.Errorf("topic = %+v", got)
	}
}
