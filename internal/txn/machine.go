package txn

import (
	"errors"
	"slices"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

var (
	errUnknownProducer = errcode.New(errcode.InvalidProducerIDMapping, "the producer id is not that of the transactional id, or has expired")
	errFenced          = errcode.New(errcode.ProducerFenced, "a newer producer has the transactional id, or the transaction timed out")
	errCompleting      = errcode.New(errcode.ConcurrentTransactions, "the previous transaction is still being completed")
	errNotAdded        = errcode.New(errcode.TransactionAbortable, "the partition was not added to the transaction")
	errFull            = errcode.New(errcode.CoordinatorNotAvailable, "transactional ids and open transactions have used up their memory")

	// errNeedsProducerID asks the driver to set spareID and repeat the event.
	errNeedsProducerID = errors.New("a new producer id is needed")
)

// machine is the state of one partition of the transaction topic. Its events
// change nothing: the driver stores what they decide, and then calls apply.
type machine struct {
	settings  config.Transactions
	memory    *memory
	usedBytes int64 // this machine's share of memory

	nowMillis int64
	// spareID is a producer id that nobody has, or -1.
	spareID int64
	entries map[string]*entry
}

func newMachine(settings config.Transactions, memory *memory) *machine {
	return &machine{settings: settings, memory: memory, spareID: -1, entries: map[string]*entry{}}
}

// decision is the outcome of an event for one transactional id.
type decision struct {
	store  *entry // its new entry, if any
	forget bool   // store a tombstone

	producer Producer
	err      error
}

func (d *decision) writes() bool { return d.store != nil || d.forget }

func refuse(err error) decision { return decision{err: err} }

// apply makes memory agree with a stored entry, or with a tombstone for nil.
func (m *machine) apply(id string, e *entry) {
	m.charge(e.sizeBytes() - m.entries[id].sizeBytes())
	if e == nil {
		delete(m.entries, id)
	} else {
		m.entries[id] = e
	}
}

// takeSpareID uses the id up even if the decision is never stored.
func (m *machine) takeSpareID() (id int64, ok bool) {
	id, m.spareID = m.spareID, -1
	return id, id >= 0
}

// initProducer gives a transactional id a new epoch, which fences its earlier
// producers. A producer that sends the epoch it has cannot fence a newer one.
func (m *machine) initProducer(request *InitRequest) decision {
	if limit := m.settings.MaxTimeout.Milliseconds(); request.TimeoutMillis <= 0 || int64(request.TimeoutMillis) > limit {
		return refuse(errcode.New(errcode.InvalidTransactionTimeout, "the timeout is %d ms and transaction.max.timeout.ms is %d", request.TimeoutMillis, limit))
	}
	e, had := m.entries[request.ID], request.Current
	resumes := had != NoProducer
	switch {
	case e == nil:
		return m.begin(&entry{Transaction: Transaction{ID: request.ID, Producer: NoProducer}, previousID: -1, nextID: -1}, request, -1)
	case e.prepared():
		return refuse(errCompleting)
	case resumes && had.ID != e.Producer.ID && (had.ID != e.previousID || had.Epoch < lastEpoch):
		return refuse(errFenced)
	case e.State == Ongoing:
		d := m.prepare(e, false, true)
		if d.err == nil {
			d.err = errCompleting
		}
		return d
	case !resumes || had.Epoch == e.Producer.Epoch:
		return m.begin(e, request, had.Epoch)
	case had.Epoch == e.retryEpoch:
		return m.reset(e, request)
	default:
		return refuse(errFenced)
	}
}

// begin moves to the next epoch, or to a new producer id if there is none.
func (m *machine) begin(e *entry, request *InitRequest, retryEpoch int16) decision {
	next := *e
	next.Producer.Epoch, next.retryEpoch = e.Producer.Epoch+1, retryEpoch
	if e.Producer == NoProducer || e.Producer.Epoch >= lastEpoch {
		if err := m.admit(&next); err != nil {
			return refuse(err)
		}
		id, ok := m.takeSpareID()
		if !ok {
			return refuse(errNeedsProducerID)
		}
		next.previousID, next.Producer = e.Producer.ID, Producer{id, 0}
	}
	return m.reset(&next, request)
}

func (m *machine) reset(e *entry, request *InitRequest) decision {
	next := e.movedTo(Empty, m.nowMillis)
	next.TimeoutMillis, next.StartMillis = request.TimeoutMillis, -1
	return decision{store: next, producer: next.Producer}
}

// current returns the entry of a producer that may go on with a transaction.
func (m *machine) current(id string, producer Producer) (*entry, error) {
	switch e := m.entries[id]; {
	case e != nil && e.prepared():
		return nil, errCompleting // first, as the producer may have its next id already
	case e == nil || e.Producer.ID != producer.ID:
		return nil, errUnknownProducer
	case e.Producer.Epoch != producer.Epoch:
		return nil, errFenced
	default:
		return e, nil
	}
}

// add puts partitions into the open transaction, and opens one if need be.
func (m *machine) add(request *AddRequest) decision {
	e, err := m.current(request.ID, request.Producer)
	if err != nil {
		return refuse(err)
	}
	if e.State == Ongoing && !slices.ContainsFunc(request.Partitions, func(p TopicPartition) bool { return !e.has(p) }) {
		return decision{}
	}
	next := e.movedTo(Ongoing, m.nowMillis)
	if e.State != Ongoing {
		next.StartMillis = m.nowMillis
	}
	all := slices.Concat(e.Partitions, request.Partitions)
	slices.SortFunc(all, comparePartitions)
	next.Partitions, next.bumps = slices.Clone(slices.Compact(all)), request.Bumps
	if err := m.admit(next); err != nil {
		return refuse(err)
	}
	return decision{store: next}
}

// verify sets errs for the partitions that the open transaction lacks.
func (m *machine) verify(request *AddRequest, errs []error) decision {
	e, err := m.current(request.ID, request.Producer)
	if err != nil {
		return refuse(err)
	}
	for i, p := range request.Partitions {
		if !e.has(p) {
			errs[i] = errNotAdded
		}
	}
	return decision{}
}
