// Package admission bounds the memory and time that control requests take, for
// every protocol. A control request is one that runs off the reactors.
package admission

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/penstock-broker/penstock/internal/metrics/tally"
)

const (
	// MaxRequestBytes caps a control request. Decoded, it can be 32 times as large.
	MaxRequestBytes = 2 << 20
	// unmeteredBytes is the size up to which decoding needs no share of the
	// budget, so heartbeats and commits never queue behind large requests.
	unmeteredBytes = 2 << 10
	maxWideAnswers = 8
)

// Gate makes control requests take turns. Its methods block, and return a
// release that may be called more than once.
type Gate struct {
	decoding, wideAnswers *semaphore.Weighted
	// wantedBytes is the requests that are being decoded, and those that wait for it.
	wantedBytes atomic.Int64
}

// NewGate returns an open gate.
func NewGate() *Gate {
	return &Gate{decoding: semaphore.NewWeighted(MaxRequestBytes), wideAnswers: semaphore.NewWeighted(maxWideAnswers)}
}

// Decode waits until a request of this size may be decoded and kept.
func (g *Gate) Decode(sizeBytes int) (release func()) {
	if sizeBytes <= unmeteredBytes {
		return func() {}
	}
	sizeBytes = min(sizeBytes, MaxRequestBytes)
	g.wantedBytes.Add(int64(sizeBytes))
	giveBack := acquire(g.decoding, sizeBytes)
	return sync.OnceFunc(func() {
		giveBack()
		g.wantedBytes.Add(-int64(sizeBytes))
	})
}

// Budget returns the state of the bound on decoding.
func (g *Gate) Budget(name string) tally.Budget {
	wantedBytes := g.wantedBytes.Load()
	return tally.Budget{Name: name, UsedBytes: min(wantedBytes, MaxRequestBytes), LimitBytes: MaxRequestBytes, Exhausted: wantedBytes > MaxRequestBytes}
}

// Widen waits until an answer far larger than its request may be built.
func (g *Gate) Widen() (release func()) { return acquire(g.wideAnswers, 1) }

func acquire(from *semaphore.Weighted, weight int) (release func()) {
	_ = from.Acquire(context.Background(), int64(weight)) // fails only when a context ends
	return sync.OnceFunc(func() { from.Release(int64(weight)) })
}

// Within bounds a request by its timeout. Several clients send zero when the
// application gave none, so that waits as long as the work takes.
func Within(ctx context.Context, timeoutMillis int64) (context.Context, context.CancelFunc) {
	if timeoutMillis <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(timeoutMillis)*time.Millisecond)
}
