package group

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// fakeLog is a partition in memory whose appends, commits and scans can be held up.
type fakeLog struct {
	mu        sync.Mutex
	batches   []batch.Batch
	endOffset int64
	appendErr error
	heldFrom  int64         // later offsets are not committed while held is set
	held      chan struct{} // closed on release
	scanGate  chan struct{} // if set, Scan waits for it
}

func (l *fakeLog) AppendInternal(b batch.Batch) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.appendErr != nil {
		return 0, l.appendErr
	}
	if len(b) > 1<<20 {
		return 0, errcode.New(errcode.MessageTooLarge, "over max.message.bytes")
	}
	b = slices.Clone(b)
	b.Stamp(l.endOffset, 0)
	l.batches, l.endOffset = append(l.batches, b), b.LastOffset()+1
	return l.endOffset, nil
}

func (l *fakeLog) holdCommits() (release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := make(chan struct{})
	l.held, l.heldFrom = held, l.endOffset
	return func() { close(held) }
}

func (l *fakeLog) AwaitCommitted(ctx context.Context, endOffset int64) error {
	l.mu.Lock()
	held, committed := l.held, l.held == nil || endOffset <= l.heldFrom
	l.mu.Unlock()
	if committed {
		return nil
	}
	return awaitClosed(ctx, held)
}

func (l *fakeLog) Scan(ctx context.Context, visit func(batch.Batch) error) error {
	if l.scanGate != nil {
		if err := awaitClosed(ctx, l.scanGate); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.batches {
		lent := slices.Clone(b)
		if err := visit(lent); err != nil {
			return err
		}
		clear(lent)
	}
	return nil
}

func awaitClosed(ctx context.Context, c chan struct{}) error {
	select {
	case <-c:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *fakeLog) appendRecord(t *testing.T, key, value []byte) {
	t.Helper()
	var builder batch.Builder
	builder.Add(&batch.Record{Key: key, Value: value})
	if _, err := l.AppendInternal(builder.Finish(batch.Options{})); err != nil {
		t.Fatal(err)
	}
}

func onlyTopicT(name string) ([16]byte, int32) {
	if name == "t" {
		return [16]byte{1}, 1 << 20
	}
	return [16]byte{}, 0
}

// lead returns a coordinator whose offsets topic is the one partition.
func lead(t *testing.T, log Log, topics Topics) *Coordinator {
	c := New(Options{
		Settings: testSettings(), Logger: slog.New(slog.DiscardHandler), Topics: topics,
		TopicNames:    func() []string { return []string{"t"} },
		GroupSettings: func(string) config.Group { return testSettings().Consumer.Defaults },
	})
	t.Cleanup(c.Close)
	c.Lead(0, 1, log)
	return c
}

func newJoin() *JoinRequest {
	return &JoinRequest{
		Group: "g", ClientID: "client", SessionTimeout: 10 * time.Second, RebalanceTimeout: time.Minute,
		ProtocolType: "consumer", Protocols: []Protocol{{"range", []byte("subscription")}},
	}
}

func mustJoin(t *testing.T, c *Coordinator, request *JoinRequest) Identity {
	t.Helper()
	result, err := c.Join(t.Context(), request)
	wantCode(t, err, errcode.None)
	return Identity{MemberID: result.MemberID}
}

func newCommit(groupID string, partitionCount int, metadata string) *CommitRequest {
	request := &CommitRequest{Group: groupID, Generation: NoGeneration}
	for partition := range int32(partitionCount) {
		request.Offsets = append(request.Offsets, Offset{TopicPartition: TopicPartition{"t", partition}, Offset: 42, Metadata: metadata})
	}
	return request
}

func commitOne(ctx context.Context, c *Coordinator) error {
	return c.Commit(ctx, newCommit("g", 1, ""))[0]
}

func fetchAll(ctx context.Context, c *Coordinator) ([]Offset, error) {
	return c.FetchOffsets(ctx, &FetchRequest{Group: "g", All: true})
}

func errorOf[T any](_ T, err error) error { return err }

func inBackground(call func() error) chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- call() }()
	return outcome
}

func wantCode(t *testing.T, err error, want errcode.Code) {
	t.Helper()
	if errcode.Of(err) != want {
		t.Fatalf("got %v, want %v", err, want)
	}
}
