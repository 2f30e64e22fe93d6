package txn

import (
	"errors"
	"reflect"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

var testSettings = config.Transactions{
	MaxTimeout: 15 * time.Minute, IDExpiration: 24 * time.Hour, TimeoutCheckInterval: time.Hour, IDExpirationCheckInterval: time.Hour,
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig drives a machine as a shard would, with a log and a clock of its own.
type rig struct {
	t        fataler
	m        *machine
	log      [][2][]byte // keys and values
	nextID   int64
	diskFull bool
	// stored is told of each entry that reaches the log, before it is applied.
	stored func(id string, next *entry)
}

func newRig(t fataler) *rig {
	m := newMachine(testSettings, &memory{limitBytes: defaultMemoryBytes})
	m.nowMillis = 1_000_000
	return &rig{t: t, m: m, nextID: 1, stored: func(string, *entry) {}}
}

func (r *rig) run(id string, event func(*machine) decision) decision {
	d := event(r.m)
	if errors.Is(d.err, errNeedsProducerID) {
		r.m.spareID, r.nextID = r.nextID, r.nextID+1
		d = event(r.m)
	}
	if d.writes() {
		if r.diskFull {
			return refuse(logError(errcode.New(errcode.KafkaStorageError, "the disk is full")))
		}
		r.stored(id, d.store)
		r.store(id, d.store)
	}
	return d
}

func (r *rig) store(id string, e *entry) {
	r.log = append(r.log, [2][]byte{encodeKey(id), encodeValue(e)})
	r.m.apply(id, e)
}

func (r *rig) completeAll() {
	for _, id := range r.m.idsWhere(func(_ *machine, e *entry) bool { return e.prepared() }) {
		r.run(id, func(m *machine) decision { return m.complete(id) })
	}
}

func (r *rig) wait(delay time.Duration) {
	r.m.nowMillis += delay.Milliseconds()
	for _, id := range r.m.idsWhere((*machine).timedOut) {
		r.run(id, func(m *machine) decision { return m.abortIfTimedOut(id) })
	}
	for _, id := range r.m.idsWhere((*machine).expired) {
		r.run(id, func(m *machine) decision { return m.forgetIfExpired(id) })
	}
}

// restart also checks that the log holds all that memory did.
func (r *rig) restart() {
	r.t.Helper()
	old := r.m
	usedBytes := old.usedBytes
	old.discard()
	r.m = newMachine(old.settings, old.memory)
	r.m.nowMillis = old.nowMillis
	for _, record := range r.log {
		if err := r.m.replay(record[0], record[1]); err != nil {
			r.t.Fatalf("replay: %v", err)
		}
	}
	if !reflect.DeepEqual(r.m.entries, old.entries) || old.memory.usedBytes.Load() != usedBytes {
		r.t.Fatalf("the log gives %+v in %d bytes, and memory had %+v in %d", r.m.entries, old.memory.usedBytes.Load(), old.entries, usedBytes)
	}
}
