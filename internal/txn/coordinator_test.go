package txn

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// world is a coordinator with its one log and the partitions that get markers.
// Its tests run on synctest's clock, so a sleep takes no time.
type world struct {
	*Coordinator
	t           *testing.T
	uncommitted atomic.Bool // appends do not commit
	epoch       atomic.Int32

	mu       sync.Mutex
	batches  []batch.Batch
	failures map[int32]errcode.Code // by partition
	markers  []string
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		var ids atomic.Int64
		w := &world{t: t, failures: map[int32]errcode.Code{}}
		w.Coordinator = New(Options{
			Settings: testSettings, Logger: slog.New(slog.DiscardHandler), Markers: w,
			NextProducerID: func(context.Context) (int64, error) { return ids.Add(1), nil },
		})
		defer w.Close()
		w.Lead(0, 1, w)
		test(w)
	})
}

func (w *world) AppendInternal(b batch.Batch) (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b.Stamp(int64(len(w.batches)), 0)
	w.batches = append(w.batches, b)
	return int64(len(w.batches)), nil
}

func (w *world) AwaitCommitted(ctx context.Context, _ int64) error {
	for w.uncommitted.Load() && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	return ctx.Err()
}

func (w *world) Scan(_ context.Context, visit func(batch.Batch) error) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := 0; i < len(w.batches) && err == nil; i++ {
		err = visit(w.batches[i])
	}
	return err
}

func (w *world) LeaderEpoch() int32 { return w.epoch.Load() }

func (w *world) WriteMarkers(_ context.Context, marker Marker, partitions []TopicPartition) (errs []error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range partitions {
		if code := w.failures[p.Partition]; code != errcode.None {
			errs = append(errs, errcode.New(code, "refused"))
			continue
		}
		errs, w.markers = append(errs, nil), append(w.markers, fmt.Sprintf("t/%d commit=%t epoch=%d by=%d", p.Partition, marker.Commit, marker.ProducerEpoch, marker.CoordinatorEpoch))
	}
	return errs
}

func (w *world) fail(partition int32, code errcode.Code) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures[partition] = code
}

func (w *world) add(producer Producer, partitions ...TopicPartition) error {
	return w.AddPartitions(w.t.Context(), &AddRequest{ID: "a", Producer: producer, Partitions: partitions, Bumps: true})[0]
}

// begin opens a transaction on t/0 and t/1.
func (w *world) begin() Producer {
	w.t.Helper()
	producer, err := w.InitProducer(w.t.Context(), &InitRequest{"a", 60_000, NoProducer})
	w.wantCode(err, errcode.None)
	w.wantCode(w.add(producer, TopicPartition{"t", 0}, TopicPartition{"t", 1}), errcode.None)
	return producer
}

func (w *world) commit(producer Producer) error {
	_, err := w.End(w.t.Context(), &EndRequest{"a", producer, true, true})
	return err
}

func (w *world) wantCode(err error, want errcode.Code) {
	w.t.Helper()
	if errcode.Of(err) != want {
		w.t.Fatalf("got %v, want %v", err, want)
	}
}

func (w *world) wantState(state State, markers ...string) {
	w.t.Helper()
	found, err := w.Describe(w.t.Context(), "a")
	w.wantCode(err, errcode.None)
	w.mu.Lock()
	defer w.mu.Unlock()
	if found.State != state || !slices.Equal(w.markers, markers) {
		w.t.Fatalf("got %s with markers %q, want %s with %q", found.State, w.markers, state, markers)
	}
}

func TestOnlyTheMarkersThatFailedAreRetried(t *testing.T) {
	inWorld(t, func(w *world) {
		producer := w.begin()
		w.fail(1, errcode.KafkaStorageError)
		w.wantCode(w.commit(producer), errcode.None)
		time.Sleep(time.Minute)
		w.wantState(PrepareCommit, "t/0 commit=true epoch=1 by=0")
		w.wantCode(w.commit(producer), errcode.ConcurrentTransactions)

		// The next transaction waits for the marker, rather than being refused.
		w.fail(1, errcode.None)
		time.Sleep(maxRetryDelay / 10)
		w.wantCode(w.add(Producer{producer.ID, 1}, TopicPartition{"t", 2}), errcode.None)
		w.wantState(Ongoing, "t/0 commit=true epoch=1 by=0", "t/1 commit=true epoch=1 by=0")
	})
}

func TestAPartitionThatNeedsNoMarkerHoldsNothingUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fail(0, errcode.UnknownTopicOrPartition)
		w.fail(1, errcode.InvalidProducerEpoch)
		w.wantCode(w.commit(w.begin()), errcode.None)
		w.wantState(CompleteCommit)
	})
}

func TestTheNextCoordinatorCompletesAPreparedTransaction(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fail(1, errcode.NotLeaderOrFollower)
		producer := w.begin()
		w.wantCode(w.commit(producer), errcode.None)
		w.Resign(0)
		w.wantCode(w.commit(producer), errcode.NotCoordinator)
		if used := w.memory.usedBytes.Load(); used != 0 {
			t.Errorf("%d bytes are still charged", used)
		}

		w.fail(1, errcode.None)
		w.epoch.Store(1)
		w.Lead(0, 1, w)
		w.wantCode(w.commit(producer), errcode.None)
		w.wantState(CompleteCommit, "t/0 commit=true epoch=1 by=0", "t/0 commit=true epoch=1 by=1", "t/1 commit=true epoch=1 by=1")
	})
}

func TestNoMarkerIsWrittenForAnOutcomeThatIsThenLost(t *testing.T) {
	inWorld(t, func(w *world) {
		producer := w.begin()
		w.uncommitted.Store(true)
		w.wantCode(w.commit(producer), errcode.CoordinatorNotAvailable)

		w.Resign(0)
		w.batches = w.batches[:len(w.batches)-1]
		w.uncommitted.Store(false)
		w.Lead(0, 1, w)
		w.wantState(Ongoing)
	})
}

func TestSweepsAbortAndThenForget(t *testing.T) {
	inWorld(t, func(w *world) {
		w.begin()
		time.Sleep(testSettings.TimeoutCheckInterval + time.Second)
		w.wantState(CompleteAbort, "t/0 commit=false epoch=1 by=0", "t/1 commit=false epoch=1 by=0")
		time.Sleep(testSettings.IDExpiration + time.Hour)
		w.Lead(0, 1, w)
		_, err := w.Describe(w.t.Context(), "a")
		w.wantCode(err, errcode.TransactionalIDNotFound)
	})
}

func TestWhatNoRecordCouldHoldIsRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := w.InitProducer(w.t.Context(), &InitRequest{strings.Repeat("x", 1<<15), 1000, NoProducer})
		w.wantCode(err, errcode.InvalidRequest)
		var many []TopicPartition
		for i := range 4000 {
			many = append(many, TopicPartition{fmt.Sprintf("%0249d", i), 0})
		}
		w.wantCode(w.add(w.begin(), many...), errcode.InvalidRequest)
	})
}

func TestAnUnreadableRecordKeepsItsPartitionOutOfService(t *testing.T) {
	for name, value := range map[string][]byte{"a later version": {0, 2}, "cut short": {0, 1, 0}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				var builder batch.Builder
				builder.Add(&batch.Record{Key: encodeKey("a"), Value: value})
				_, _ = w.AppendInternal(builder.Finish(batch.Options{}))
				w.Lead(0, 1, w)
				_, err := w.InitProducer(w.t.Context(), &InitRequest{"a", 1000, NoProducer})
				w.wantCode(err, errcode.CoordinatorNotAvailable)
			})
		})
	}
}
