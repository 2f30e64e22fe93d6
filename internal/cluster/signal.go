package cluster

import (
	"context"
	"sync"
	"time"
)

// signal wakes all who wait for something to change. Its zero value is ready.
type signal struct {
	mu     sync.Mutex
	coming context.Context
	end    context.CancelFunc
}

// next returns a context that ends at the next fire. Take it before looking at what may change.
func (s *signal) next() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.coming == nil {
		s.coming, s.end = context.WithCancel(context.Background())
	}
	return s.coming
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.coming != nil {
		s.end()
		s.coming = nil
	}
}

// either returns a context that ends with ctx or with other, for the same cause.
func either(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// pause waits for a time, or until wake ends or ctx does. It reports whether ctx still lives.
func pause(ctx, wake context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-wake.Done():
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// backoff is the wait after a number of failures in a row.
func backoff(failures int) time.Duration {
	return min(5*time.Millisecond<<min(failures, 5), 100*time.Millisecond)
}
