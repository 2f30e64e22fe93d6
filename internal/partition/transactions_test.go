package partition

import (
	"errors"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func newDeletingRig(t *testing.T) *compactRig { return newCompactRig(t, "cleanup.policy", "delete") }

// transactionalBatch is from producer 1.
func transactionalBatch(sequence int32) batch.Batch {
	var builder batch.Builder
	builder.Add(&batch.Record{Timestamp: -1, Value: []byte("value")})
	options := transactionOf(1)
	options.BaseSequence = sequence
	return builder.Finish(options)
}

func (r *compactRig) wantAppend(b batch.Batch, want errcode.Code) {
	r.t.Helper()
	if _, err := r.Append(b, AppendOptions{MayBlock: true}); errcode.Of(err) != want {
		r.t.Fatalf("got %v, want %v", err, want)
	}
}

func (r *compactRig) admit(producerID int64, sequence int32) *Admission {
	r.t.Helper()
	admission, err := r.Admit(producerID, 0, sequence)
	r.must(err)
	return admission
}

func TestAMarkerVoidsTheCheckWithTheCoordinator(t *testing.T) {
	r := newDeletingRig(t)
	during := r.admit(1, 0)
	r.wantAppend(transactionalBatch(0), errcode.InvalidTxnState)
	r.end(1, false)
	if during.Grant() {
		t.Error("an answer from before the marker was granted")
	}
	r.wantAppend(transactionalBatch(0), errcode.InvalidTxnState)

	after := r.admit(1, 0)
	after.Grant()
	r.end(1, false)
	r.wantAppend(transactionalBatch(0), errcode.InvalidTxnState)
	during.Release()
	after.Release()
	if r.LastStableOffset() != 2 || len(r.applicants) > 0 {
		t.Errorf("the last stable offset is %d, with %d applicants", r.LastStableOffset(), len(r.applicants))
	}
}

func TestALaterBatchCannotOvertakeOneThatMustRetry(t *testing.T) {
	r := newDeletingRig(t)
	r.put(batch.Options{}, "a")
	r.admit(1, 0).Release()
	second := r.admit(1, 1)
	defer second.Release()
	second.Grant()
	r.wantAppend(transactionalBatch(1), errcode.OutOfOrderSequenceNumber)
	r.wantAppend(transactionalBatch(0), errcode.None)
	r.wantAppend(transactionalBatch(1), errcode.None)
}

func TestOnlyTheFirstWriteOfATransactionLeavesTheLoop(t *testing.T) {
	r := newDeletingRig(t)
	r.put(batch.Options{}, "a")
	if _, err := r.Append(transactionalBatch(0), AppendOptions{}); !errors.Is(err, ErrWouldBlock) {
		t.Fatalf("the first write gave %v", err)
	}
	r.put(transactionOf(1), "a")
	var batches []batch.Batch
	for sequence := range int32(101) {
		batches = append(batches, transactionalBatch(1+sequence))
	}
	allocations := testing.AllocsPerRun(len(batches)-1, func() {
		_, err := r.Append(batches[0], AppendOptions{})
		r.must(err)
		batches = batches[1:]
	})
	if allocations > 0 {
		t.Errorf("a write allocates %v times", allocations)
	}
}

func TestTheLastStableOffsetWaitsForTheMarkerToCommit(t *testing.T) {
	r := newDeletingRig(t)
	r.put(batch.Options{}, "a")
	r.put(transactionOf(1), "b")
	r.mu.Lock()
	r.durability.syncing = true // holds the high watermark back
	r.mu.Unlock()
	r.put(batch.Options{}, "c")
	r.end(1, true)
	for _, want := range []int64{1, 4} {
		r.mu.Lock()
		r.madeDurable(r.HighWatermark() + 1)
		r.mu.Unlock()
		if got := r.LastStableOffset(); got != want {
			t.Errorf("at high watermark %d it is %d, want %d", r.HighWatermark(), got, want)
		}
	}
}

func TestAProducerWithAnOpenTransactionIsNeverForgotten(t *testing.T) {
	r := newDeletingRig(t)
	r.put(transactionOf(0), "a")
	for id := range int64(maxProducersPerPartition + 1) {
		r.put(batch.Options{Idempotent: true, ProducerID: 1 + id}, "a")
	}
	if count := len(r.Producers()); count > maxProducersPerPartition {
		t.Errorf("%d producers are kept", count)
	}
	r.Expire(r.now.Add(time.Hour), time.Minute)
	r.kill()
	r.Expire(time.Now().Add(time.Hour), time.Minute)
	if left := r.Producers(); len(left) != 1 || left[0].TransactionOffset != 0 {
		t.Fatalf("%d producers are left", len(left))
	}
	r.end(0, true)
	if r.Expire(time.Now().Add(time.Hour), time.Minute); len(r.Producers()) > 0 {
		t.Error("the producer outlives its transaction")
	}
}

func TestOpenTransactionsAndApplicantsAreBounded(t *testing.T) {
	r := newDeletingRig(t)
	for id := range int64(3 * maxIdleApplicants) {
		r.admit(-2-id, 0).Release()
	}
	if len(r.applicants) > maxIdleApplicants {
		t.Errorf("%d applicants are kept", len(r.applicants))
	}
	for id := range int64(maxOpenTransactions) {
		r.put(transactionOf(id), "a")
	}
	if _, err := r.Admit(maxOpenTransactions, 0, 0); !errcode.Of(err).Retriable() {
		t.Fatalf("one too many gave %v", err)
	}
	r.put(transactionOf(0), "a")
	r.end(0, true)
	r.put(transactionOf(maxOpenTransactions), "a")
}

func TestTheCoordinatorEpochSurvivesARestart(t *testing.T) {
	r := newDeletingRig(t)
	_, err := r.AppendMarker(batch.Marker{ProducerID: 1, CoordinatorEpoch: 5}, false)
	r.must(err)
	for _, restart := range []func(){r.kill, func() { r.close(); r.open(r.settings.Load()) }} {
		restart()
		if _, err := r.AppendMarker(batch.Marker{ProducerID: 1, CoordinatorEpoch: 4}, false); errcode.Of(err) != errcode.TransactionCoordinatorFenced {
			t.Errorf("an earlier coordinator got %v", err)
		}
	}
}
