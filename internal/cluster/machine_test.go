package cluster

import (
	"encoding/hex"
	"maps"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"pgregory.net/rapid"

	"github.com/penstock-broker/penstock/internal/datadir"
)

// Data directories hold this text for ever. It may grow, but never change.
const storedRecords = `[` +
	`{"broker_started":{"cluster_id":"c","id":1,"rack":"r","endpoints":[{"listener":"A","host":"h","port":9092},{"listener":"A","native":true,"host":"h","port":9192}],` +
	`"cluster_address":"h:9094","directory_id":"d","incarnation":5,"epoch":7,"fenced":true,"starting":true}},` +
	`{"topic_created":{"name":"a","id":"AQAAAAAAAAAAAAAAAAAAAA","overrides":{"retention.ms":"5"},"partitions":[` +
	`{"count":2,"leader":1,"leader_epoch":3,"replicas":[1,2],"isr":[1]},` +
	`{"count":1,"leader":2,"leader_epoch":0,"replicas":[2],"isr":[2]}]}},` +
	`{"topic_deleted":"AgAAAAAAAAAAAAAAAAAAAA"},` +
	`{"producer_ids_reserved_below":1000},` +
	`{"partitions_added":{"topic_id":"AQAAAAAAAAAAAAAAAAAAAA","from":3,"partitions":[` +
	`{"count":1,"leader":2,"leader_epoch":0,"replicas":[2],"isr":[2]}]}},` +
	`{"settings_replaced":{"topic_id":"AQAAAAAAAAAAAAAAAAAAAA"}},` +
	`{"settings_replaced":{"broker_id":-1,"overrides":{"log.retention.ms":"6"}}},` +
	`{"settings_replaced":{"group_id":"g","overrides":{"consumer.session.timeout.ms":"50000"}}},` +
	`{"broker_changed":{"id":1,"epoch":7,"stopping":true}},` +
	`{"broker_removed":{"id":4,"epoch":6}},` +
	`{"last_broker_epoch":8},` +
	`{"partitions_changed":{"topic_id":"AwAAAAAAAAAAAAAAAAAAAA","changes":[{"partitions":[0,2],` +
	`"leader":-1,"leader_epoch":4,"partition_epoch":9,"last_leader":1,"replicas":[3,2,1],` +
	`"eligible":[1],"last_known_eligible":[2],"wiped":[3],"adding":[3],"removing":[1]}]}}]`

func TestStoredFormatIsStable(t *testing.T) {
	first := Partition{Leader: 1, LeaderEpoch: 3, Replicas: []int32{1, 2}, ISR: []int32{1}}
	topic := &Topic{
		Name: "a", ID: TopicID{1}, Overrides: map[string]string{"retention.ms": "5"},
		Partitions: []Partition{first, first, inSyncOn(2)},
	}
	records := []record{
		brokerStarted("c", Broker{
			ID: 1, Rack: "r", Endpoints: []Endpoint{{"A", false, "h", 9092}, {"A", true, "h", 9192}},
			ClusterAddr: "h:9094", DirectoryID: "d", Incarnation: 5, Epoch: 7, Fenced: true, Starting: true,
		}),
		topicCreated(topic),
		{TopicDeleted: &storedID{2}},
		{ProducerIDsReserved: new(int64(1000))},
		{PartitionsAdded: &growthRecord{Topic: topic.ID, From: 3, Partitions: runsOf(topic.Partitions[2:])}},
		{SettingsReplaced: &settingsRecord{Topic: &storedID{1}}},
		{SettingsReplaced: &settingsRecord{Broker: new(int32(everyBroker)), Overrides: map[string]string{"log.retention.ms": "6"}}},
		{SettingsReplaced: &settingsRecord{Group: new("g"), Overrides: map[string]string{"consumer.session.timeout.ms": "50000"}}},
		{BrokerChanged: &brokerChangeRecord{1, brokerState{Epoch: 7, Stopping: true}}},
		{BrokerRemoved: &brokerChangeRecord{4, brokerState{Epoch: 6}}},
		{LastBrokerEpoch: new(int64(8))},
	}
	offline := &Partition{
		Leader: NoLeader, LeaderEpoch: 4, PartitionEpoch: 9, LastLeader: 1, Replicas: []int32{3, 2, 1},
		Eligible: []int32{1}, LastKnownEligible: []int32{2}, Wiped: []int32{3}, Adding: []int32{3}, Removing: []int32{1},
	}
	records = append(records, partitionsChanged(TopicID{3}, map[int32]*Partition{0: offline, 2: offline})...)
	sealed, _, err := encodeRecords(records, math.MaxInt)
	must(t, err)
	if head, text := hex.EncodeToString(sealed[:5]), string(sealed[5:]); head != "b5db40f301" || text != storedRecords {
		t.Errorf("stored as %s %s", head, text)
	}
	decoded, err := decodeRecords(sealed)
	must(t, err)
	if !reflect.DeepEqual(decoded, records) || !reflect.DeepEqual(decoded[1].TopicCreated.Partitions.expand(), topic.Partitions) {
		t.Errorf("read back as %+v", decoded)
	}
}

func TestMachineStopsAtAnEntryFromANewerBroker(t *testing.T) {
	for _, text := range []string{`[{"user_created":{}}]`, `[{"topic_created":{"name":"b","tiered":true}}]`} {
		m := newMachine(settingsOf(t), 1)
		err, _ := m.Apply(&raft.Log{Index: 7, Data: seal([]byte(text))}).(error)
		if err == nil || !strings.Contains(err.Error(), "entry 7") || !strings.Contains(err.Error(), "newer Penstock") {
			t.Errorf("%s: error = %v", text, err)
		}
		if m.Apply(&raft.Log{Index: 8, Data: seal([]byte(storedRecords))}) == nil || m.draft.Topic("a") != nil {
			t.Errorf("%s: a later entry was applied", text)
		}
		if _, err := m.Snapshot(); err == nil {
			t.Errorf("%s: a snapshot would drop the entry", text)
		}
	}
}

func TestStartingABrokerRaisesOnlyTheEpochsThatItLeads(t *testing.T) {
	m := newMachine(settingsOf(t), 1)
	m.Apply(&raft.Log{Data: seal([]byte(storedRecords))})
	m.draft.apply(brokerStarted("c", Broker{ID: 2, Epoch: 9}))
	if p := m.draft.Topic("a").Partitions; p[0].LeaderEpoch != 3 || p[2].LeaderEpoch != 1 {
		t.Errorf("partitions = %+v", p)
	}
}

// The sharded index is held against a plain map that is copied whole at each step.
func TestImagesMatchAPlainMap(t *testing.T) {
	settings := settingsOf(t)
	rapid.Check(t, func(t *rapid.T) {
		images, models := []*Image{{Settings: settings}}, []map[string]TopicID{{}}
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			im, model := images[len(images)-1].draft(), maps.Clone(models[len(models)-1])
			for _, name := range rapid.SliceOf(rapid.StringMatching(`[a-h][a-h]?`)).Draw(t, "names to toggle") {
				var r record
				if id, ok := model[name]; ok {
					r = record{TopicDeleted: (*storedID)(&id)}
					delete(model, name)
				} else {
					model[name] = datadir.NewID()
					r = topicCreated(&Topic{Name: name, ID: model[name], Partitions: make([]Partition, 2)})
				}
				im.apply(r)
				im.apply(r) // resent
			}
			images, models = append(images, im), append(models, model)
		}

		older := rapid.IntRange(0, len(images)-1).Draw(t, "older")
		for i, im := range images {
			if got := idsByName(t, im); !maps.Equal(got, models[i]) || im.usage.partitions != 2*len(got) {
				t.Fatalf("image %d holds %v in %d partitions, want %v", i, got, im.usage.partitions, models[i])
			}
			if got := patched(t, models[older], im, images[older]); !maps.Equal(got, models[i]) {
				t.Fatalf("the changes from image %d to %d give %v, want %v", older, i, got, models[i])
			}
		}
	})
}

func idsByName(t *rapid.T, im *Image) map[string]TopicID {
	ids := make(map[string]TopicID)
	for topic := range im.Topics() {
		if im.Topic(topic.Name) != topic || im.TopicByID(topic.ID) != topic {
			t.Fatalf("lookups of %s disagree", topic.Name)
		}
		ids[topic.Name] = topic.ID
	}
	return ids
}

func patched(t *rapid.T, model map[string]TopicID, newer, older *Image) map[string]TopicID {
	model = maps.Clone(model)
	for before, after := range newer.ChangesSince(older) {
		switch {
		case before == nil:
			model[after.Name] = after.ID
		case after != nil:
			t.Fatalf("%s is reported but has not changed", after.Name)
		case model[before.Name] == before.ID:
			delete(model, before.Name)
		}
	}
	return model
}

func TestLookupsAllocateNothing(t *testing.T) {
	im := imageWith(t, 1, "orders")
	name, id := []byte("orders"), im.Topic("orders").ID
	if allocs := testing.AllocsPerRun(10, func() { _, _ = im.Topic(string(name)), im.TopicByID(id) }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
