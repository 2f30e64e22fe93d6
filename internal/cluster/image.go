package cluster

import (
	"iter"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/config"
)

// TopicID tells a topic from earlier ones of the same name. Zero means none.
type TopicID = [16]byte

// Broker is a member of the cluster and the address that clients reach it at.
type Broker struct {
	ID   int32
	Host string
	Port int32
	Rack string // empty for none
	// NativeHost and NativePort are zero if it serves the native protocol on no TCP port.
	NativeHost string
	NativePort int32
}

// Topic is a topic at one moment. Neither it nor anything it points to is ever
// changed, and an unchanged topic keeps its pointer from image to image.
type Topic struct {
	Name       string
	ID         TopicID
	Overrides  map[string]string
	Config     *config.Topic // Overrides on top of this broker's defaults
	Partitions []Partition
}

// Partition says where one partition lives.
type Partition struct {
	Leader      int32
	LeaderEpoch int32 // never falls under one topic id
	Replicas    []int32
	ISR         []int32
}

// Image is the cluster's metadata at one moment. Once published it never
// changes, so any goroutine may read it without a lock.
type Image struct {
	ClusterID    string
	ControllerID int32
	Brokers      []Broker // in order of id

	// Settings are this broker's, with those that were set on the running cluster on top.
	Settings *config.Broker

	byName index[string, Topic]
	byID   index[TopicID, Topic]
	// byFoldedName holds the topics whose names can collide, under foldName.
	byFoldedName index[string, Topic]

	groups index[string, groupOverrides]
	// brokerOverrides is by broker id or everyBroker, and is replaced whole.
	brokerOverrides map[int32]map[string]string

	usage usage
	// nextProducerID is above every producer id that may have been handed out.
	nextProducerID int64
}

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
	return &next
}

// put adds t to a draft, in place of any topic with its id.
func (im *Image) put(t *Topic) {
	im.remove(t.ID)
	im.byName.set(t.Name, t)
	im.byID.set(t.ID, t)
	if canCollide(t.Name) {
		im.byFoldedName.set(foldName(t.Name), t)
	}
	im.usage = im.usage.plus(t.usage())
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
}

// Kafka's metric names turn dots into underscores, so it refuses two topics that differ only in those.
func canCollide(name string) bool { return strings.ContainsAny(name, "._") }

func foldName(name string) string { return strings.ReplaceAll(name, ".", "_") }
