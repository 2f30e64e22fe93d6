// Package history records what the clients of one topic were told, and checks
// it against the log that is left in the end. It does no I/O and reads no clock.
package history

import (
	"maps"
	"sync"
)

// UnknownOffset is for an acknowledgement that names no offset.
const UnknownOffset = -1

// Outcome is what a producer knows of its transaction.
type Outcome int

// The outcomes.
const (
	Aborted   Outcome = iota // or given up before a commit was sent
	Committed                // the commit was acknowledged
	InDoubt                  // a commit was sent, and no success came back
)

type transaction struct {
	stamps  []Stamp
	outcome Outcome
}

// Cursor is where a group keeps its offset in a partition.
type Cursor struct {
	Group     string
	Partition int32
}

// Offsets are committed offsets.
type Offsets map[Cursor]int64

// History is safe for concurrent use.
type History struct {
	mu           sync.Mutex
	acknowledged map[Stamp]int64
	transactions []transaction
	readers      []*Reader
	committed    Offsets // the highest acknowledged
}

// New returns an empty history.
func New() *History { return &History{acknowledged: map[Stamp]int64{}, committed: Offsets{}} }

// Acknowledge notes that a record was written with acks=all.
func (h *History) Acknowledge(s Stamp, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.acknowledged[s] = offset
}

// Acknowledged returns how many records were.
func (h *History) Acknowledged() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.acknowledged)
}

// EndTransaction notes every record that a transaction tried to write.
func (h *History) EndTransaction(stamps []Stamp, outcome Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.transactions = append(h.transactions, transaction{stamps, outcome})
}

// Transactions counts those with an outcome.
func (h *History) Transactions(outcome Outcome) (count int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range h.transactions {
		if t.outcome == outcome {
			count++
		}
	}
	return count
}

// Commit notes that the commit of an offset was acknowledged. Clients must
// only ever move a cursor forwards.
func (h *History) Commit(c Cursor, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.committed[c] = max(h.committed[c], offset)
}

// CommittedOffsets returns the least that a lookup which starts now may find.
func (h *History) CommittedOffsets() Offsets {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.committed)
}
