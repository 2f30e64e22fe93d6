package cluster

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// imageWith has brokers numbered from 1, and topics of one partition.
func imageWith(t *testing.T, brokers int32, names ...string) *Image {
	im := &Image{Settings: settingsOf(t)}
	for id := range brokers {
		im.apply(brokerStarted("c", Broker{ID: id + 1, Epoch: int64(id + 1)}))
	}
	for _, name := range names {
		im.put(&Topic{Name: name, ID: datadir.NewID(), Config: im.Settings.Topic(nil), Partitions: []Partition{inSyncOn(1)}})
	}
	return im
}

func inSyncOn(replicas ...int32) Partition {
	return Partition{Leader: replicas[0], Replicas: replicas, ISR: replicas}
}

// startedWith returns im as a broker with other settings would have it.
func startedWith(t *testing.T, im *Image, settings ...string) *Image {
	im = im.draft()
	im.Settings = settingsOf(t, settings...)
	return im
}

func codesOf(results []Result) []errcode.Code {
	var codes []errcode.Code
	for _, r := range results {
		codes = append(codes, errcode.Of(r.Err))
	}
	return codes
}

// The rules that Kafka shares are tested on the wire, where Kafka can be asked too.
func TestPlanCreation(t *testing.T) {
	byHand := func(replicas ...[]int32) []NewTopic {
		n := topicOf("a", UseDefault)
		for i, r := range replicas {
			n.Assignments = append(n.Assignments, Assignment{int32(i), r})
		}
		return []NewTopic{n}
	}
	for name, c := range map[string]struct {
		topics []NewTopic
		want   []errcode.Code
	}{
		"collision within the request": {
			[]NewTopic{topicOf("x.y", 1), topicOf("x_y", 1)}, []errcode.Code{errcode.None, errcode.InvalidTopic},
		},
		"max.partitions counts the request's earlier topics": {
			[]NewTopic{topicOf("a", 6), topicOf("b", 4), topicOf("c", 3)},
			[]errcode.Code{errcode.None, errcode.PolicyViolation, errcode.None},
		},
		"counts that would overflow or cancel out": {
			[]NewTopic{topicOf("a", math.MaxInt32), topicOf("b", math.MaxInt32), topicOf("c", math.MinInt32)},
			slices.Repeat([]errcode.Code{errcode.PolicyViolation}, 3),
		},
		"two replicas by hand":  {byHand([]int32{2, 1}, []int32{1, 3}), []errcode.Code{errcode.None}},
		"uneven replica counts": {byHand([]int32{2, 1}, []int32{1}), []errcode.Code{errcode.InvalidReplicaAssignment}},
	} {
		im := imageWith(t, 3, "old")
		if got := codesOf(planCreation(startedWith(t, im, "max.partitions=10"), c.topics, datadir.NewID)); !slices.Equal(got, c.want) {
			t.Errorf("%s: codes = %v, want %v", name, got, c.want)
		}
		if len(slices.Collect(im.Topics())) != 1 {
			t.Errorf("%s: planning changed the image", name)
		}
	}
}

func TestPlacementStartsWithTheBrokersThatLeadLeast(t *testing.T) {
	im := startedWith(t, imageWith(t, 3, "old"), "num.partitions=3", "default.replication.factor=2")
	got := planCreation(im, []NewTopic{topicOf("a", UseDefault)}, datadir.NewID)[0]
	must(t, got.Err)
	want := []Partition{inSyncOn(2, 1), inSyncOn(3, 2), inSyncOn(1, 3)}
	if !reflect.DeepEqual(got.Topic.Partitions, want) {
		t.Errorf("partitions = %+v", got.Topic.Partitions)
	}
}

func TestDeletingATopicFreesItsCollidingNames(t *testing.T) {
	im := imageWith(t, 1, "x.y")
	if checkNameIsFree(im, "x_y") == nil {
		t.Error("x_y is free beside x.y")
	}
	im.remove(im.Topic("x.y").ID)
	must(t, checkNameIsFree(im, "x_y"))
}

func TestSettingsOfAllTopicsHaveACeiling(t *testing.T) {
	im := imageWith(t, 1)
	for i := range 16 {
		im.put(&Topic{Name: fmt.Sprint(i), ID: datadir.NewID(), Overrides: map[string]string{"x": strings.Repeat("x", maxOverrideBytes/16)}})
	}
	configured := topicOf("a", 1)
	configured.Configs = map[string]*string{"retention.ms": new("1")}
	got := codesOf(planCreation(im, []NewTopic{configured, topicOf("b", 1)}, datadir.NewID))
	if !slices.Equal(got, []errcode.Code{errcode.PolicyViolation, errcode.None}) {
		t.Errorf("codes = %v", got)
	}
}

func TestPlanDeletionKeepsWhatItMust(t *testing.T) {
	im := imageWith(t, 1, "a", "__consumer_offsets")
	refs := []TopicRef{Named("a"), {ID: im.Topic("__consumer_offsets").ID}}
	if got := codesOf(planDeletion(im, refs)); !slices.Equal(got, []errcode.Code{errcode.None, errcode.InvalidRequest}) {
		t.Errorf("codes = %v", got)
	}
	got := codesOf(planDeletion(startedWith(t, im, "delete.topic.enable=false"), refs[:1]))
	if !slices.Equal(got, []errcode.Code{errcode.TopicDeletionDisabled}) {
		t.Errorf("with deletion off, codes = %v", got)
	}
}
