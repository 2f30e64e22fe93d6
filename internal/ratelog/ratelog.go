// Package ratelog keeps lines that clients can provoke from flooding the log.
package ratelog

import (
	"context"
	"log/slog"
	"sync"

	"golang.org/x/time/rate"
)

const (
	burstLines     = 10
	linesPerSecond = 1
)

// Wrap returns a logger that passes on a short burst of each message and then
// one a second, with a count of those it dropped. Messages must be constants;
// what varies belongs in attributes.
func Wrap(logger *slog.Logger) *slog.Logger {
	return slog.New(handler{logger.Handler(), &limits{byMessage: map[string]*limit{}}})
}

type limit struct {
	limiter *rate.Limiter
	dropped int
}

type limits struct {
	mu        sync.Mutex
	byMessage map[string]*limit
}

func (l *limits) admit(record *slog.Record) (dropped int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := l.byMessage[record.Message]
	if entry == nil {
		entry = &limit{limiter: rate.NewLimiter(linesPerSecond, burstLines)}
		l.byMessage[record.Message] = entry
	}
	if !entry.limiter.AllowN(record.Time, 1) {
		entry.dropped++
		return 0, false
	}
	dropped, entry.dropped = entry.dropped, 0
	return dropped, true
}

type handler struct {
	slog.Handler
	limits *limits
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	dropped, ok := h.limits.admit(&record)
	if !ok {
		return nil
	}
	if dropped > 0 {
		record = record.Clone()
		record.AddAttrs(slog.Int("suppressed", dropped))
	}
	return h.Handler.Handle(ctx, record)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.limits}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.limits}
}
