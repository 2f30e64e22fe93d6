package group

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
)

// retryDelay spaces out the attempts at something that no client waits for.
const retryDelay = time.Second

// environment is all that a machine knows of the world, beside the time.
type environment struct {
	settings      config.Groups
	groupSettings func(groupID string) config.Group
	topics        Topics
	topicNames    func() []string
	guarded       bool
	newUUID       func() string
	memory        *memory
}

// machine is the state of one partition of the offsets topic. Its driver sets
// now, calls one event method, and then drains it: first every write, whose
// result it must report before any other event, then the timers that are due,
// and last the answers and notices.
type machine struct {
	environment
	now           time.Time
	groups        table[string, *group]
	timers        timerQueue
	sweep         timer // retries the removal of deleted topics' offsets
	expiry        timer
	resolver      resolver
	topicsVersion uint64 // rises with each change to the topics
	usedBytes     int64  // this machine's share of memory

	transactions table[int64, table[offsetKey, struct{}]] // the pending offsets of each producer id
	lastPosition uint64                                   // of the newest pending offset

	writes  []write
	answers []answer
	notices []notice
}

// group is what a group id stands for: its offsets, and its members under the
// protocol that they speak.
type group struct {
	id       string
	offsets  table[TopicPartition, storedOffset]
	pending  table[TopicPartition, pendingOffsets]
	classic  *classicGroup  // blank while there is a consumer group
	consumer *consumerGroup // nil unless the coordinator does the assigning
}

// write is records to append as one batch. The driver calls done with the result.
type write struct {
	records     []record
	transaction *Transaction // nil for a plain batch
	done        func(error)
}

// ticket stands for a request that is owed exactly one answer. Zero is no request.
type ticket uint64

// answer is the outcome of a request. Unless it is an error, the driver holds
// it back until the writes before it are committed.
type answer struct {
	to     ticket
	result any
	err    error
}

// notice tells an operator what happened to a group.
type notice struct {
	level   slog.Level
	message string // a constant
	attrs   []any
}

func (m *machine) store(records []record, done func(error)) {
	m.writes = append(m.writes, write{records: records, done: done})
}

// storeAndApply makes memory follow the records if they reach the log.
func (m *machine) storeAndApply(records []record, done func(error)) {
	m.storeAndApplyWithin(nil, records, done)
}

// storeAndApplyWithin is storeAndApply as part of a transaction, unless that is nil.
func (m *machine) storeAndApplyWithin(transaction *Transaction, records []record, done func(error)) {
	producerID := noProducerID
	if transaction != nil {
		producerID = transaction.ProducerID
	}
	m.writes = append(m.writes, write{records, transaction, func(err error) {
		if err == nil {
			for _, r := range records {
				m.apply(r, producerID)
			}
		}
		done(err)
	}})
}

func (m *machine) answer(to ticket, result any, err error) {
	m.answers = append(m.answers, answer{to, result, err})
}

func (m *machine) notify(level slog.Level, message string, attrs ...any) {
	m.notices = append(m.notices, notice{level, message, attrs})
}

// nextWrite returns the next write, firing due timers until there is one. It
// reports false once the machine is at rest.
func (m *machine) nextWrite() (write, bool) {
	for len(m.writes) == 0 {
		if !m.timers.fireOne(m.now) {
			return write{}, false
		}
	}
	next := m.writes[0]
	m.writes = slices.Delete(m.writes, 0, 1)
	return next, true
}

func (m *machine) takeOutput() ([]answer, []notice) {
	answers, notices := m.answers, m.notices
	m.answers, m.notices = nil, nil
	return answers, notices
}

// after sets t to call fire once delay has passed, in place of what it was set to.
func (m *machine) after(t *timer, delay time.Duration, fire func()) {
	m.timers.set(t, m.now.Add(delay), fire)
}

// sortedGroups gives a fixed order to work that touches every group, so that
// the same events always have the same effects.
func (m *machine) sortedGroups() []*group {
	groups := make([]*group, 0, m.groups.size())
	for _, id := range slices.Sorted(maps.Keys(m.groups.entries)) {
		groups = append(groups, m.groups.get(id))
	}
	return groups
}

// loaded is the event that follows the replay of the log.
func (m *machine) loaded() {
	for _, g := range m.sortedGroups() {
		m.adoptTopicIDs(g)
		g.classic.resume()
		if g.consumer != nil {
			g.consumer.resume()
		}
	}
	m.expireRegularly()
	m.sweepOffsets(everyTopic)
}
