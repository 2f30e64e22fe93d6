package cluster

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/quota"
)

// TopicID tells a topic from earlier ones of the same name. Zero means none.
type TopicID = [16]byte

// Broker is a member of the cluster and the addresses that clients reach it at.
type Broker struct {
	ID        int32
	Rack      string // empty for none
	Endpoints []Endpoint
	// ClusterAddr is where other brokers reach it. A lone broker has none.
	ClusterAddr string
	// DirectoryID names its data directory, and so changes when its disk is replaced.
	DirectoryID string
	// Incarnation tells one run of the process from another: the time of its start, in Unix nanoseconds.
	Incarnation int64

	// The controller sets the rest.

	Epoch    int64 // rises at each registration, and is never given out twice
	Fenced   bool  // it is not known to be serving, so clients are not told of it
	Starting bool  // it has been fenced ever since it registered, and its session has not run out
	Stopping bool  // it is handing over, and stays so until it registers again
}

// Active reports whether b may lead or join an ISR. It is false for nil.
func (b *Broker) Active() bool { return b != nil && !b.Fenced && !b.Stopping }

// Topic is a topic at one moment. Neither it nor anything it points to is ever
// changed, and an unchanged topic keeps its pointer from image to image.
type Topic struct {
	Name       string
	ID         TopicID
	Overrides  map[string]string
	Config     *config.Topic // Overrides on top of this broker's defaults
	Partitions []Partition
}

func (t *Topic) has(partition int32) bool {
	return partition >= 0 && int(partition) < len(t.Partitions)
}

// NoLeader is the Leader of a partition that has none.
const NoLeader = -1

// Partition says where one partition lives. Every list is a subset of Replicas.
type Partition struct {
	// Leader is in ISR. It may be fenced: while it starts, and until the controller has replaced it.
	Leader int32
	// LeaderEpoch rises when the leader changes or registers again, and when a replica is removed.
	LeaderEpoch int32
	// PartitionEpoch rises with every change.
	PartitionEpoch int32
	// LastLeader is who led before Leader became NoLeader. At other times it is zero.
	LastLeader int32

	Replicas []int32 // the preferred leader first
	ISR      []int32
	// Eligible replicas left an ISR that has been too small ever since, so they hold every committed record.
	Eligible []int32
	// LastKnownEligible replicas would be eligible, had they not stopped uncleanly.
	LastKnownEligible []int32
	// Wiped replicas lost their disk, in this order, and have not been in ISR since.
	Wiped []int32

	// Adding and Removing are what a reassignment under way will add and remove.
	Adding, Removing []int32
}

// MinInSync returns the size of ISR below which the high watermark stands still.
func (p *Partition) MinInSync(settings *config.Topic) int {
	return min(settings.MinInSyncReplicas, len(p.Replicas)-len(p.Adding))
}

// Reassigning reports whether a reassignment is under way.
func (p *Partition) Reassigning() bool { return len(p.Adding)+len(p.Removing) > 0 }

// Target returns the replicas that p has once any reassignment is over. They must not be modified.
func (p *Partition) Target() []int32 { return without(p.Replicas, p.Removing...) }

// without returns the ids that are not among unwanted: ids itself if that is all of them, and nil if none.
func without(ids []int32, unwanted ...int32) []int32 {
	return keep(ids, func(id int32) bool { return !slices.Contains(unwanted, id) })
}

// keep returns the ids that are wanted: ids itself if that is all of them, and nil if none.
func keep(ids []int32, wanted func(int32) bool) (kept []int32) {
	if !slices.ContainsFunc(ids, func(id int32) bool { return !wanted(id) }) {
		return ids
	}
	for _, id := range ids {
		if wanted(id) {
			kept = append(kept, id)
		}
	}
	return kept
}

// Image is the cluster's metadata at one moment. Once published it never
// changes, so any goroutine may read it without a lock.
type Image struct {
	ClusterID    string
	ControllerID int32
	Brokers      []Broker // in order of id, fenced ones too

	// Settings are this broker's, with those that were set on the running cluster on top.
	Settings *config.Broker

	ACLs   *auth.ACLs
	Quotas *quota.Table

	users     index[string, User]
	userCount int

	byName index[string, Topic]
	byID   index[TopicID, Topic]
	// byFoldedName holds the topics whose names can collide, under foldName.
	byFoldedName index[string, Topic]

	groups index[string, groupOverrides]
	// brokerOverrides is by broker id or everyBroker, and is replaced whole.
	brokerOverrides map[int32]map[string]string

	usage usage
	load  map[int32]load // by broker id
	// lastBrokerEpoch is the highest that any broker has had.
	lastBrokerEpoch int64
	// nextProducerID is above every producer id that may have been handed out.
	nextProducerID int64
}

// load is how many replicas a broker holds, and for how many of them it is the preferred leader.
type load struct{ replicas, leaders int }

// usage is what topics and the settings of groups cost in memory, in the terms that have ceilings.
type usage struct {
	partitions    int
	overrideBytes int
}

func (u usage) plus(other usage) usage {
	return usage{u.partitions + other.partitions, u.overrideBytes + other.overrideBytes}
}

func (u usage) minus(other usage) usage {
	return usage{u.partitions - other.partitions, u.overrideBytes - other.overrideBytes}
}

func (t *Topic) usage() usage { return usage{len(t.Partitions), textBytes(t.Overrides)} }

func textBytes(overrides map[string]string) (bytes int) {
	for name, value := range overrides {
		bytes += len(name) + len(value)
	}
	return bytes
}

// Broker returns the registered broker with the given id, or nil.
func (im *Image) Broker(id int32) *Broker {
	for i := range im.Brokers {
		if im.Brokers[i].ID == id {
			return &im.Brokers[i]
		}
	}
	return nil
}

// Topic returns the topic with the given name, or nil.
func (im *Image) Topic(name string) *Topic { return im.byName.get(name) }

// TopicByID returns the topic with the given id, or nil.
func (im *Image) TopicByID(id TopicID) *Topic { return im.byID.get(id) }

// Topics yields every topic, in no fixed order.
func (im *Image) Topics() iter.Seq[*Topic] { return im.byID.all() }

// SortedTopics returns every topic, in order of name.
func (im *Image) SortedTopics() []*Topic {
	return slices.SortedFunc(im.Topics(), func(a, b *Topic) int { return strings.Compare(a.Name, b.Name) })
}

// ChangesSince yields each topic that differs from an older image, as it was
// and as it is, in no fixed order. The first is nil for a created topic and the
// second for a deleted one. Topics are matched by id. The cost follows the
// number of changes, not of topics.
func (im *Image) ChangesSince(older *Image) iter.Seq2[*Topic, *Topic] {
	return im.byID.changesSince(&older.byID)
}

// draft returns a copy that may be changed. The receiver must not be changed afterwards.
func (im *Image) draft() *Image {
	next := *im
	next.byName.disown()
	next.byID.disown()
	next.byFoldedName.disown()
	next.groups.disown()
	next.users.disown()
	next.load = maps.Clone(im.load)
	return &next
}

// put adds t to a draft, in place of any topic with its id.
func (im *Image) put(t *Topic) {
	im.remove(t.ID)
	im.file(t)
	im.usage = im.usage.plus(t.usage())
	for i := range t.Partitions {
		im.count(t.Partitions[i].Replicas, 1)
	}
}

// file is put for a caller that keeps usage and load right itself.
func (im *Image) file(t *Topic) {
	im.byName.set(t.Name, t)
	im.byID.set(t.ID, t)
	if canCollide(t.Name) {
		im.byFoldedName.set(foldName(t.Name), t)
	}
}

// count adds one partition to the load of its brokers, or with a sign of -1 takes it away.
func (im *Image) count(replicas []int32, sign int) {
	if im.load == nil {
		im.load = make(map[int32]load)
	}
	for i, id := range replicas {
		l := im.load[id]
		if l.replicas += sign; i == 0 {
			l.leaders += sign
		}
		if im.load[id] = l; l.replicas == 0 {
			delete(im.load, id)
		}
	}
}

// remove takes a topic out of a draft, if it is there.
func (im *Image) remove(id TopicID) {
	t := im.TopicByID(id)
	if t == nil {
		return
	}
	im.byName.delete(t.Name)
	im.byID.delete(id)
	if canCollide(t.Name) {
		im.byFoldedName.delete(foldName(t.Name))
	}
	im.usage = im.usage.minus(t.usage())
	for i := range t.Partitions {
		im.count(t.Partitions[i].Replicas, -1)
	}
}

// Kafka's metric names turn dots into underscores, so it refuses two topics that differ only in those.
func canCollide(name string) bool { return strings.ContainsAny(name, "._") }

func foldName(name string) string { return strings.ReplaceAll(name, ".", "_") }
