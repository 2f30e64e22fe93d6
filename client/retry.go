package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	firstBackoff = 10 * time.Millisecond
	maxBackoff   = time.Second
)

// backoff spaces out attempts. The zero value is ready, and starts over.
type backoff struct{ last time.Duration }

// next doubles the delay, and varies it so that clients do not return to a restarted broker all at once.
func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, firstBackoff), maxBackoff)
	return b.last*3/4 + rand.N(b.last/2)
}

// sleep reports whether the whole of d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// signal wakes the goroutine that waits on a channel with room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// retry repeats attempt while it fails in a way that is worth it, for at most the request timeout.
func (c *Client) retry(ctx context.Context, worthIt func(error) bool, attempt func() error) error {
	var delay backoff
	var last error
	for began := time.Now(); ; {
		err := attempt()
		if err != nil && ctx.Err() != nil {
			return gaveUp(ctx, last)
		}
		if err == nil || !worthIt(err) || time.Since(began) >= c.config.RequestTimeout {
			return err
		}
		if last = err; !sleep(ctx, delay.next()) {
			return gaveUp(ctx, last)
		}
	}
}

// patient waits for brokers to come back, but not for a topic to appear.
func patient(err error) bool { return retriable(err) && !errors.Is(err, ErrUnknownTopic) }

// prompt is for a caller that would rather hear at once that no broker is up.
func prompt(err error) bool { return patient(err) && !errors.Is(err, ErrUnreachable) }
