package partition

import (
	"maps"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// maxOpenTransactions leaves half of a partition's producers free to be forgotten.
const maxOpenTransactions = maxProducersPerPartition / 2

// maxIdleApplicants bounds the applicants that are kept only for their sequence number.
const maxIdleApplicants = 256

var errNotInTransaction = errcode.New(errcode.InvalidTxnState, "the partition is not part of an open transaction of this producer")

// applicant is a producer whose first write of a transaction is being checked
// with its coordinator. Only the leader has these, and they are not stored.
type applicant struct {
	admissions int // not yet released
	markers    int // seen so far
	// granted lets grantedEpoch open a transaction, until the next marker.
	granted      bool
	grantedEpoch int16
	// lowestSequence is the first that the producer has tried in sequenceEpoch.
	// If that write is told to retry, a later one must not overtake it, which
	// only this can prevent while the producer is otherwise unknown.
	sequenceEpoch  int16
	lowestSequence int32
}

// Admission is one check with the coordinator. A marker that arrives during or
// after the check voids it, so a late write cannot open a transaction that
// nobody will end. The methods accept nil, which needs no check.
type Admission struct {
	partition  *Partition
	applicant  *applicant
	producerID int64
	epoch      int16
	markers    int
}

// Admit starts the check that a transactional write needs. It returns nil if
// the transaction is open here already. firstSequence is -1 for a write without one.
func (p *Partition) Admit(producerID int64, epoch int16, firstSequence int32) (*Admission, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &p.state
	sender := s.producers.byID[producerID]
	if err := sender.checkEpoch(producerID, epoch); err != nil || s.continues(sender, producerID, epoch) {
		return nil, err
	}
	if len(s.transactions.open) >= maxOpenTransactions {
		return nil, errcode.New(errcode.NotEnoughReplicas, "%s has %d open transactions, which is the limit", p.ID, maxOpenTransactions)
	}
	a := p.applicants[producerID]
	if a == nil {
		if len(p.applicants) >= maxIdleApplicants {
			p.forgetIdleApplicants()
		}
		if p.applicants == nil {
			p.applicants = map[int64]*applicant{}
		}
		a = &applicant{sequenceEpoch: epoch, lowestSequence: firstSequence}
		p.applicants[producerID] = a
	}
	if epoch != a.sequenceEpoch || firstSequence < a.lowestSequence {
		a.sequenceEpoch, a.lowestSequence = epoch, firstSequence
	}
	a.admissions++
	return &Admission{p, a, producerID, epoch, a.markers}, nil
}

// Grant records that the coordinator has the partition in the transaction. It
// reports false if a marker came meanwhile, and the check has to be made anew.
func (a *Admission) Grant() bool {
	if a == nil {
		return true
	}
	a.partition.mu.Lock()
	defer a.partition.mu.Unlock()
	if a.applicant.markers != a.markers {
		return false
	}
	a.applicant.granted, a.applicant.grantedEpoch = true, a.epoch
	return true
}

// Release ends the admission, after the write or in its place.
func (a *Admission) Release() {
	if a == nil {
		return
	}
	p := a.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.applicant.admissions--; a.applicant.admissions > 0 {
		return
	}
	a.applicant.granted = false
	if p.state.producers.byID[a.producerID] != nil {
		delete(p.applicants, a.producerID)
	}
}

func (p *Partition) forgetIdleApplicants() {
	maps.DeleteFunc(p.applicants, func(_ int64, a *applicant) bool { return a.admissions == 0 })
	if len(p.applicants) == 0 {
		p.applicants = nil
	}
}

// continues reports whether the producer has a transaction open in this epoch.
func (s *state) continues(sender *producer, producerID int64, epoch int16) bool {
	return sender != nil && sender.epoch == epoch && s.transactions.isOpen(producerID)
}

// needsAdmission spares a reactor the validation of a batch that has to leave it anyway.
func (p *Partition) needsAdmission(b batch.Batch) bool {
	if len(b) < batch.HeaderBytes || !b.Transactional() {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.state.continues(p.state.producers.lookup(b), b.ProducerID(), b.ProducerEpoch())
}

// checkAdmitted judges a transactional batch. The caller holds mu.
func (p *Partition) checkAdmitted(sender *producer, b batch.Batch) error {
	id, epoch := b.ProducerID(), b.ProducerEpoch()
	if err := sender.checkEpoch(id, epoch); err != nil || p.state.continues(sender, id, epoch) {
		return err
	}
	switch a := p.applicants[id]; {
	case id < 0 || a == nil || !a.granted || a.grantedEpoch != epoch:
		return errNotInTransaction
	case sender == nil && a.sequenceEpoch == epoch && b.BaseSequence() > a.lowestSequence:
		return outOfOrder(b, a.lowestSequence)
	default:
		return nil
	}
}

// voidAdmissions follows a marker. The caller holds mu.
func (p *Partition) voidAdmissions(producerID int64) {
	if a := p.applicants[producerID]; a != nil {
		a.markers++
		a.granted = false
	}
}
