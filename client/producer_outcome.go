package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-broker/penstock/codec/native"
)

// finishFirst takes the first batch off q, frees its share of the buffer and lines it up for report.
func (p *producer) finishFirst(q *queue, err error) {
	b := q.batches.pop()
	if err != nil {
		b.baseOffset, b.err = -1, fmt.Errorf("send to %v: %w", q.TopicPartition, err)
	}
	p.heldBytes -= b.heldBytes
	p.finished.push(b)
	if p.blocked > 0 {
		signal(p.freed)
	}
}

// report runs the callbacks of finished batches, unless another goroutine is
// doing so. It lets go of mu meanwhile.
func (p *producer) report() {
	if p.reporting {
		return
	}
	p.reporting = true
	for p.finished.first != nil {
		finished := p.finished
		p.finished = batchList{}
		p.mu.Unlock()
		var unclaimed error
		for b := finished.first; b != nil; b = b.next {
			unclaimed = cmp.Or(unclaimed, b.runCallbacks())
		}
		p.mu.Lock()
		p.unclaimed = cmp.Or(p.unclaimed, unclaimed)
		for finished.first != nil {
			p.retire(finished.pop())
		}
	}
	p.reporting = false
}

// runCallbacks returns the batch's error if some message has no callback to take it.
func (b *pendingBatch) runCallbacks() (unclaimed error) {
	receipt := Receipt{b.queue.TopicPartition, b.baseOffset}
	for _, done := range b.callbacks {
		if done == nil {
			unclaimed = b.err
		} else {
			done(receipt, b.err)
		}
		if receipt.Offset >= 0 {
			receipt.Offset++
		}
	}
	return unclaimed
}

func (p *producer) retire(b *pendingBatch) {
	p.unreported--
	for _, f := range p.flushes {
		if f.covers(b) {
			if f.batches--; f.batches == 0 {
				close(f.done)
			}
		}
	}
	// Memory that grew for one large message would otherwise serve small ones, uncounted.
	peakBytes := max(b.peakBytes, b.Size())
	if peakBytes > max(p.BatchBytes, 4*b.Size(), 1<<10) {
		return
	}
	b.Reset()
	clear(b.callbacks)
	*b = pendingBatch{Builder: b.Builder, callbacks: b.callbacks[:0], peakBytes: peakBytes}
	p.batches.Put(b)
}

// flush is a wait for the batches that existed when it began.
type flush struct {
	lastSerial uint64
	batches    int
	done       chan struct{}
}

func (f *flush) covers(b *pendingBatch) bool { return b.serial <= f.lastSerial }

func (p *producer) flush(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unreported > 0 {
		f := &flush{lastSerial: p.lastSerial, batches: p.unreported, done: make(chan struct{})}
		p.flushes = append(p.flushes, f)
		p.scheduleAll()
		p.mu.Unlock()
		select {
		case <-f.done:
		case <-ctx.Done():
		}
		p.mu.Lock()
		p.flushes = slices.DeleteFunc(p.flushes, func(other *flush) bool { return other == f })
		if f.batches > 0 {
			return gaveUp(ctx, p.obstacle())
		}
	}
	err := p.unclaimed
	p.unclaimed = nil
	return err
}

// obstacle returns a failure that is holding up some queue, if there is one.
func (p *producer) obstacle() error {
	for q := range p.allQueues {
		if q.batches.first != nil && q.lastErr != nil {
			return q.lastErr
		}
	}
	return nil
}

func (p *producer) close(ctx context.Context) error {
	p.refuse()
	err := p.flush(ctx)
	if p.Acks == AcksNone {
		err = cmp.Or(err, p.awaitReceipt(ctx))
	}
	p.stop()
	p.client.disown(p)
	return errors.Join(err, p.flush(ctx))
}

func (p *producer) refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	signal(p.freed)
}

// awaitReceipt waits until the brokers have read all that was written. Closing
// a socket with an answer unread resets it, which can discard the rest.
func (p *producer) awaitReceipt(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.client.config.RequestTimeout)
	defer cancel()
	var pongs []<-chan struct{}
	p.mu.Lock()
	for _, l := range p.links {
		if l.conn != nil && l.conn.sendMessage(native.OpPing, 0, &native.Empty{}) == nil {
			pongs = append(pongs, l.pong)
		}
	}
	p.mu.Unlock()
	for _, pong := range pongs {
		select {
		case <-pong:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// stop ends the producer at once, and returns when every message has had its outcome.
func (p *producer) stop() {
	p.stopped.Do(func() {
		p.refuse()
		p.mu.Lock()
		p.end()
		for _, l := range p.links {
			l.fail(ErrClosed)
		}
		p.mu.Unlock()
		p.running.Wait()

		p.mu.Lock()
		defer p.mu.Unlock()
		for q := range p.allQueues {
			q.linger.Stop()
			q.rest.Stop()
			p.abandon(q, ErrClosed, everyBatch)
		}
		p.report()
	})
}
