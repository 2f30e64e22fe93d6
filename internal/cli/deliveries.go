package cli

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// deliveries follows the records that have been handed to a producer.
type deliveries struct {
	stop    context.CancelCauseFunc
	timeout time.Duration

	mu                      sync.Mutex
	sent, answered, written int64
	stall                   *time.Timer // runs while any record is unanswered
}

// trackDeliveries returns a context that ends when a record fails, or when none has been answered for timeout.
func trackDeliveries(parent context.Context, timeout time.Duration) (context.Context, *deliveries) {
	ctx, stop := context.WithCancelCause(parent)
	d := &deliveries{stop: stop, timeout: timeout}
	d.stall = time.AfterFunc(timeout, func() {
		stop(fmt.Errorf("no record was acknowledged for %v; check the broker and its log, or raise --timeout", timeout))
	})
	d.stall.Stop()
	return ctx, d
}

// expect counts the record of a line as sent, and returns what to call with its outcome.
func (d *deliveries) expect(line int) func(error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sent == d.answered {
		d.stall.Reset(d.timeout)
	}
	d.sent++
	return func(err error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if code := errcode.Of(err); code == errcode.ClusterAuthorizationFailed || code == errcode.TopicAuthorizationFailed {
			// The first is the refusal of a producer id to a user who may write nowhere.
			err = advise(err, "not authorized: this needs the right write on the topic")
		}
		if err != nil {
			d.stop(fmt.Errorf("line %d, or one sent with it, was refused: %w", line, err))
		} else {
			d.written++
		}
		if d.answered++; d.answered == d.sent {
			d.stall.Stop()
		} else {
			d.stall.Reset(d.timeout)
		}
	}
}

func (d *deliveries) counts() (written, sent int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.written, d.sent
}
