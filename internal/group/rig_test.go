package group

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

type failer interface {
	Fatalf(format string, args ...any)
}

func testSettings() config.Groups {
	return config.Groups{
		OffsetMetadataMaxBytes: 4096, MaxSize: math.MaxInt32,
		MinSessionTimeout: 6 * time.Second, MaxSessionTimeout: 30 * time.Minute, CommitTimeout: 5 * time.Second,
		OffsetsRetention: 7 * 24 * time.Hour, OffsetsRetentionCheckInterval: 24 * time.Hour,
		Consumer: config.ConsumerGroups{
			Defaults: config.Group{SessionTimeout: 45 * time.Second, HeartbeatInterval: 5 * time.Second},
			MaxSize:  math.MaxInt32, Assignors: []string{"uniform", "range"}, Upgrade: true, Downgrade: true,
		},
	}
}

// rig drives a machine by text commands, with a clock and a log of its own,
// and tells in text what came of each. See testdata/README.md.
type rig struct {
	t          failer
	m          *machine
	log        []logEntry
	diskFull   bool
	topicIDs   map[string][16]byte
	grown      map[string]int32    // partitions beyond the first three
	serial     int                 // numbers member ids
	topicNames map[[16]byte]string // of deleted topics too
	created    byte

	clients    map[string]*client
	lastTicket ticket
	unanswered map[ticket]*client
	output     []string
}

// logEntry is a record or, without a key, a marker.
type logEntry struct {
	key, value []byte
	producerID int64
	commit     bool
}

// client remembers what a real one would.
type client struct {
	name       string
	identity   Identity
	generation int32         // or its member epoch
	assigned   []PartitionID // by the consumer protocol
	hear       func(answer)  // set for a client that acts by itself
}

func newRig(t failer) *rig {
	r := &rig{
		t: t, grown: map[string]int32{}, topicNames: map[[16]byte]string{},
		topicIDs: map[string][16]byte{}, clients: map[string]*client{}, unanswered: map[ticket]*client{},
	}
	r.m = &machine{now: time.Unix(1_700_000_000, 0), environment: environment{
		settings: testSettings(),
		memory:   &memory{limitBytes: defaultMemoryBytes},
		newUUID: func() string {
			r.serial++
			return strconv.Itoa(r.serial)
		},
		topics: func(name string) ([16]byte, int32) {
			if id, exists := r.topicIDs[name]; exists {
				return id, 3 + r.grown[name]
			}
			return [16]byte{}, 0
		},
		topicNames:    func() []string { return slices.Collect(maps.Keys(r.topicIDs)) },
		groupSettings: func(string) config.Group { return r.m.settings.Consumer.Defaults },
	}}
	r.createTopic("t")
	r.createTopic("u")
	r.m.loaded()
	return r
}

func (r *rig) createTopic(name string) {
	r.created++
	r.topicIDs[name] = [16]byte{r.created}
	r.topicNames[r.topicIDs[name]] = name
	r.m.topicsChanged([]string{name})
}

func (r *rig) say(format string, args ...any) {
	r.output = append(r.output, strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (r *rig) ticketFor(c *client) ticket {
	r.lastTicket++
	r.unanswered[r.lastTicket] = c
	return r.lastTicket
}

func (r *rig) drain() {
	for w, ok := r.m.nextWrite(); ok; w, ok = r.m.nextWrite() {
		w.done(r.store(&w))
	}
	answers, _ := r.m.takeOutput()
	for _, a := range answers {
		c := r.unanswered[a.to]
		if c == nil {
			r.t.Fatalf("request %d was answered twice", a.to)
		}
		delete(r.unanswered, a.to)
		r.say("%s: %s", c.name, r.receive(c, a))
	}
}

func (r *rig) store(w *write) error {
	if r.diskFull {
		r.say("append fails")
		return errcode.New(errcode.NotCoordinator, "the disk is full")
	}
	producerID, suffix := noProducerID, ""
	if w.transaction != nil {
		producerID, suffix = w.transaction.ProducerID, " pending"
	}
	for _, stored := range w.records {
		r.log = append(r.log, logEntry{key: stored.appendKey(nil), value: stored.appendValue(nil), producerID: producerID})
		r.say("log: %s%s", r.showRecord(stored), suffix)
	}
	return nil
}

func (r *rig) wait(duration time.Duration) {
	end := r.m.now.Add(duration)
	for at, ok := r.m.timers.earliest(); ok && !at.After(end); at, ok = r.m.timers.earliest() {
		r.m.now = at
		r.drain()
	}
	r.m.now = end
}

// replayed returns a machine that has read the log, under a ceiling of its own.
func (r *rig) replayed() *machine {
	m := &machine{environment: r.m.environment, now: r.m.now}
	m.memory = &memory{limitBytes: r.m.memory.limitBytes}
	for _, entry := range r.log {
		if entry.key == nil {
			m.endTransaction(entry.producerID, entry.commit)
		} else if err := m.replay(entry.key, entry.value, entry.producerID); err != nil {
			r.t.Fatalf("replay: %v", err)
		}
	}
	return m
}

func (r *rig) restart() {
	r.m = r.replayed()
	clear(r.unanswered)
	r.m.loaded()
}

func (r *rig) receive(c *client, a answer) string {
	if c.hear != nil {
		c.hear(a)
		return showError(a.err)
	}
	switch result := a.result.(type) {
	case ConsumerHeartbeatResult:
		return r.heard(c, result, a.err)
	case JoinResult:
		return c.joined(result, a.err)
	case SyncResult:
		if a.err == nil {
			return fmt.Sprintf("assigned %q", showAssignment(result.Assignment))
		}
	case []error:
		return showEach(result, showError)
	}
	return showError(a.err)
}

func (c *client) joined(result JoinResult, err error) string {
	switch errcode.Of(err) {
	case errcode.None:
	case errcode.MemberIDRequired:
		c.identity.MemberID = result.MemberID
		return "MEMBER_ID_REQUIRED " + result.MemberID
	case errcode.UnknownMemberID:
		c.identity.MemberID = ""
		fallthrough
	default:
		return showError(err)
	}
	c.identity.MemberID, c.generation = result.MemberID, result.Generation
	text := fmt.Sprintf("%s in generation %d of %s led by %s", result.MemberID, result.Generation, result.Protocol, result.LeaderID)
	if len(result.Members) > 0 {
		text += " sees " + showEach(result.Members, showMember)
	}
	if result.SkipAssignment {
		text += " and skips assignment"
	}
	return text
}

func showEach[T any](values []T, show func(T) string) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = show(value)
	}
	return strings.Join(texts, " ")
}

func showError(err error) string {
	if err == nil {
		return "ok"
	}
	return errcode.Of(err).String()
}

func showMember(m Member) string {
	if len(m.Metadata) > 0 && m.Metadata[0] != 0 {
		return m.MemberID + ":" + string(m.Metadata)
	}
	return m.MemberID
}

func showOffset(o Offset) string {
	if o.Err != nil {
		return fmt.Sprintf("%s/%d=%s", o.Topic, o.Partition, showError(o.Err))
	}
	return fmt.Sprintf("%s/%d=%d", o.Topic, o.Partition, o.Offset)
}

func (r *rig) showRecord(stored record) string {
	if part, ok := stored.(*consumerRecord); ok {
		return r.showConsumerRecord(part)
	}
	if r, ok := stored.(*offsetRecord); ok {
		if r.tombstone {
			return fmt.Sprintf("remove %s/%d", r.partition.Topic, r.partition.Partition)
		}
		return showOffset(Offset{TopicPartition: r.partition, Offset: r.stored.offset})
	}
	value := stored.(*classicRecord).value
	if value == nil {
		return "remove classic group"
	}
	text := fmt.Sprintf("generation %d", value.Generation)
	for _, mb := range value.Members {
		text += fmt.Sprintf(" %s=%s", mb.MemberID, showAssignment(mb.Assignment))
	}
	return text
}
