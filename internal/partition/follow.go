package partition

import (
	"errors"
	"fmt"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/replica"
	"github.com/penstock-broker/penstock/segment"
)

// ErrEpochOver refuses the answer of a leader that the partition no longer follows.
var ErrEpochOver = errcode.New(errcode.FencedLeaderEpoch, "the partition has another leader epoch by now")

// Copy is a leader's answer to a fetch.
type Copy struct {
	LeaderEpoch                int32
	HighWatermark, StartOffset int64
	// Records is whole batches that go on from the position that was fetched.
	Records []byte
}

// Position returns what a follower's next fetch says. Unless it is durable it
// must wait: a Watch tells when.
func (p *Partition) Position() (at replica.Position, durable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	log := p.bounds()
	return p.replica.Position(log), log.DurableOffset >= log.EndOffset && !p.cutting()
}

// Replicate appends a leader's batches as they are, and takes over its offsets.
// After any error, ErrWouldBlock too, some may have been appended; the same call then carries on.
func (p *Partition) Replicate(c *Copy, nowMillis int64, mayBlock bool) error {
	highWatermark := p.HighWatermark()
	defer func() { p.wakeSince(highWatermark) }()
	for rest := batch.Batch(c.Records); len(rest) > 0; rest = rest[rest.Size():] {
		if !rest.CRCValid() {
			return errcode.New(errcode.CorruptMessage, "the leader sent a damaged batch for %s at offset %d", p.ID, p.EndOffset())
		}
		b := rest[:rest.Size()]
		err := p.tryCopy(b, c.LeaderEpoch, nowMillis)
		for mayBlock && errors.Is(err, ErrWouldBlock) {
			if err = p.prepareFor(b, c); err == nil {
				err = p.tryCopy(b, c.LeaderEpoch, nowMillis)
			}
		}
		if err != nil {
			return err
		}
	}
	return p.learn(c)
}

func (p *Partition) checkFollows(leaderEpoch int32) error {
	if !p.replica.Follows(leaderEpoch) {
		return ErrEpochOver
	}
	return p.Err()
}

// tryCopy passes over a batch that the log has already.
func (p *Partition) tryCopy(b batch.Batch, leaderEpoch int32, nowMillis int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	endOffset, log := p.EndOffset(), p.log.Load()
	switch err := p.checkFollows(leaderEpoch); {
	case err != nil, b.LastOffset() < endOffset && !p.cutting():
		return err
	case log == nil, p.cutting(), b.BaseOffset() < endOffset, b.BaseOffset() > max(endOffset, p.gapLimit), b.Control() && p.aborted.full():
		return ErrWouldBlock
	}
	if err := log.Append(b); errors.Is(err, ErrWouldBlock) {
		return ErrWouldBlock
	} else if err != nil {
		return p.storageError("write to", err)
	}
	p.state.epochs.Begin(b.LeaderEpoch(), b.BaseOffset())
	if b.ProducerID() >= 0 {
		p.recordProducer(p.state.producers.lookup(b), b, nowMillis)
	}
	p.afterAppend(b.LastOffset()+1, p.settings.Load())
	return nil
}

// prepareFor does what kept tryCopy from appending b. It blocks.
func (p *Partition) prepareFor(b batch.Batch, c *Copy) error {
	if startOffset, endOffset := p.StartOffset(), p.EndOffset(); b.BaseOffset() < endOffset {
		if startOffset < endOffset {
			return errcode.New(errcode.CorruptMessage, "%s ends at offset %d, inside the leader's batch at %d", p.ID, endOffset, b.BaseOffset())
		}
		// The leader's log starts inside this batch.
		return p.shorten(c.LeaderEpoch, func(log replica.Log) (replica.Cut, bool) {
			return replica.Cut{Offset: b.BaseOffset(), Restart: true}, log.StartOffset == log.EndOffset
		})
	}
	err := p.ensureLog()
	if err == nil {
		err = p.withLog(func(log *segment.Log) error { return p.makeRoomForCopy(log, b, c.HighWatermark) })
	}
	if err != nil {
		return p.storageError("write to", err)
	}
	return nil
}

func (p *Partition) makeRoomForCopy(log *segment.Log, b batch.Batch, leaderHighWatermark int64) error {
	if b.BaseOffset() > log.EndOffset() {
		// Compaction has left a gap, and may have left more below the high watermark.
		limit := max(b.BaseOffset(), leaderHighWatermark)
		if err := log.AllowGaps(limit); err != nil {
			return fmt.Errorf("leave a gap before offset %d: %w", b.BaseOffset(), err)
		}
		p.mu.Lock()
		p.gapLimit = max(p.gapLimit, limit)
		p.mu.Unlock()
	}
	if b.Control() {
		if err := p.aborted.makeRoom(); err != nil {
			return err
		}
	}
	return log.MakeRoom(b)
}

func (p *Partition) learn(c *Copy) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkFollows(c.LeaderEpoch); err != nil || p.cutting() {
		return err
	}
	p.replica.Learn(c.HighWatermark, p.EndOffset())
	p.commit()
	if offset := min(c.StartOffset, p.HighWatermark()); offset > p.StartOffset() && p.leaderStartOffset.Swap(offset) == 0 {
		p.store.checkpoints.submit(p.followStart)
	}
	return nil
}

// followStart deletes what the leader has deleted, in the background since unlinking is slow.
func (p *Partition) followStart() {
	if err := p.deleteBefore(p.leaderStartOffset.Swap(0)); err != nil && p.Err() == nil {
		p.store.limitedLogger.Error("cannot delete the records that the leader has deleted", "partition", p.ID, "cause", err)
	}
}
