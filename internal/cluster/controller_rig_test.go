package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// outsider runs the rig's controller, so that every registered broker can be fenced.
var outsider = Broker{ID: 1000}

// rig commits a controller's records at once. Its scenarios concern partition 0 of the topic "t".
type rig struct {
	t       testing.TB
	c       *Controller
	im      *Image
	now     time.Time
	records []record // of the last decision
}

// newRig starts brokers numbered from 1.
func newRig(t testing.TB, brokers int32, settings ...string) *rig {
	r := &rig{t: t, im: NewImage(settingsOf(t, settings...)), now: time.Unix(1000, 0)}
	r.c = NewController(outsider, r.now)
	for id := range brokers {
		r.start(id+1, clean)
	}
	return r
}

// rigWith is newRig with a topic whose min.insync.replicas is 2.
func rigWith(t testing.TB, brokers int32, replicas []int32, settings ...string) *rig {
	r := newRig(t, brokers, append([]string{"min.insync.replicas=2"}, settings...)...)
	must(t, r.create(NewTopic{Name: "t", Partitions: UseDefault, ReplicationFactor: UseDefault, Assignments: []Assignment{{0, replicas}}}))
	return r
}

func ids(list ...int32) []int32 { return list }

func (r *rig) commit(records []record) {
	r.records, r.im = records, r.im.With(records...)
}

func (r *rig) create(topic NewTopic) error {
	records, err := r.im.Creation(topic, datadir.NewID())
	r.commit(records)
	return err
}

func (r *rig) set(name, value string) {
	records, err := r.im.Alteration(setting(config.ScopeTopic, "t", name, value))
	must(r.t, err)
	r.commit(records)
}

// ending is how a broker's last run ended.
type ending int

const (
	clean ending = iota
	crashed
	wiped
)

func (r *rig) registration(id int32, how ending) Registration {
	next := Registration{ClusterID: "c", Broker: Broker{ID: id, DirectoryID: "d", Incarnation: 1}}
	if older := r.im.Broker(id); older != nil {
		next.Broker.DirectoryID, next.Broker.Incarnation = older.DirectoryID, older.Incarnation+1
		switch how {
		case clean:
			next.CleanEpoch = older.Epoch
		case wiped:
			next.Broker.DirectoryID += "+"
		}
	}
	return next
}

func (r *rig) register(registration Registration) error {
	_, records, err := r.c.Register(r.im, registration, r.now)
	r.commit(records)
	return err
}

func (r *rig) start(id int32, how ending) {
	r.t.Helper()
	must(r.t, r.register(r.registration(id, how)))
	r.beat(id, PhaseReady)
}

func (r *rig) beat(id int32, phase Phase) {
	r.t.Helper()
	records, err := r.c.Heartbeat(r.im, Heartbeat{id, r.im.Broker(id).Epoch, phase}, r.now)
	must(r.t, err)
	r.commit(records)
}

func (r *rig) kill(brokers ...int32) {
	for _, id := range brokers {
		r.commit(r.c.Dead(r.im, id, r.im.Broker(id).Epoch))
	}
}

func (r *rig) tick() { r.commit(r.c.Tick(r.im, r.now)) }

// wait lets seconds pass, with a tick in each, and heartbeats from the given brokers only.
func (r *rig) wait(seconds int, beating ...int32) {
	for range seconds {
		r.now = r.now.Add(time.Second)
		for _, id := range beating {
			r.beat(id, PhaseReady)
		}
		r.tick()
	}
}

func (r *rig) partition() *Partition { return &r.im.Topic("t").Partitions[0] }

func (r *rig) proposal(isr ...int32) ISRChange {
	p := r.partition()
	change := ISRChange{Topic: r.im.Topic("t").ID, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch}
	for _, id := range isr {
		change.ISR = append(change.ISR, Member{id, r.im.Broker(id).Epoch})
	}
	return change
}

func (r *rig) send(changes ...ISRChange) {
	r.commit(r.c.ChangeISR(r.im, r.partition().Leader, changes))
}

func (r *rig) propose(isr ...int32) { r.send(r.proposal(isr...)) }

func (r *rig) elect(unclean bool) error {
	results, records := r.c.Elect(r.im, Election{Unclean: unclean, Partitions: []PartitionRef{{"t", 0}}})
	r.commit(records)
	return results[0].Err
}

// reassign cancels if it is given no replicas.
func (r *rig) reassign(replicas ...int32) error {
	return r.move(Reassignment{PartitionRef: PartitionRef{"t", 0}, Replicas: replicas})
}

func (r *rig) move(move Reassignment) error {
	results, records := r.c.Reassign(r.im, []Reassignment{move})
	r.commit(records)
	return results[0].Err
}

// describe gives the leader and each list that is not empty. Replicas are left out unless they are changing.
func describe(p *Partition) string {
	words := []string{fmt.Sprint("leader ", p.Leader)}
	if p.Leader == NoLeader {
		words[0] = "no leader"
	}
	lists := p.lists()
	for i, name := range []string{"replicas", "isr", "eligible", "last known", "wiped", "adding", "removing"} {
		if len(lists[i]) > 0 && (i > 0 || p.Reassigning()) {
			words = append(words, fmt.Sprint(name, " ", lists[i]))
		}
	}
	return strings.Join(words, ", ")
}

func (r *rig) expect(want string) {
	r.t.Helper()
	if got := describe(r.partition()); got != want {
		r.t.Fatalf("\n got: %s\nwant: %s", got, want)
	}
}

func (r *rig) expectEpochs(leader, partition int32) {
	r.t.Helper()
	if p := r.partition(); p.LeaderEpoch != leader || p.PartitionEpoch != partition {
		r.t.Fatalf("the leader and partition epochs are %d and %d, want %d and %d", p.LeaderEpoch, p.PartitionEpoch, leader, partition)
	}
}

func (r *rig) expectCode(err error, want errcode.Code) {
	r.t.Helper()
	if errcode.Of(err) != want {
		r.t.Fatalf("error = %v, want %v", err, want)
	}
}

func (r *rig) expectNoRecords() {
	r.t.Helper()
	if len(r.records) > 0 {
		r.t.Fatalf("%d records, want none", len(r.records))
	}
}
