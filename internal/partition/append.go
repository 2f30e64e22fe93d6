package partition

import (
	"errors"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/segment"
)

// AppendOptions describes the request that a batch came in.
type AppendOptions struct {
	// NowMillis is the wall clock, which a reactor reads once for many batches.
	NowMillis int64
	// AllowZstd is false for protocol versions older than that codec.
	AllowZstd bool
	// MayBlock is false on a reactor.
	MayBlock bool
	// EpochPerTransaction is true under transaction version 2.
	EpochPerTransaction bool
	// Pipelined lets the producer have any number of batches in flight; see placePipelined.
	Pipelined bool
	// AllReplicas refuses the batch while too few replicas are in sync to commit it.
	AllReplicas bool
	// Span is taken through Validate, and into Append unless the batch is refused.
	Span probe.Span
}

// Appended says where a batch is. Durable and Committed say when it may be acknowledged.
type Appended struct {
	// BaseOffset is -1 for a pipelined duplicate whose place is forgotten.
	BaseOffset, EndOffset int64
	// TimestampMillis is the time of append if the topic uses it, or else -1.
	TimestampMillis int64
	// leaderEpoch is the one in which the offsets hold.
	leaderEpoch int32
}

// Append validates a producer's batch, stamps it in place and appends it. A
// batch that an idempotent producer has sent before is answered with its first
// offsets. The first batch of a transaction needs an Admission. On an error the
// log is untouched.
func (p *Partition) Append(data []byte, options AppendOptions) (Appended, error) {
	options.Span.Enter(probe.Validate)
	if err := p.CheckLeader(-1); err != nil {
		return Appended{}, err
	}
	if !options.MayBlock && p.needsAdmission(data) {
		return Appended{}, ErrWouldBlock
	}
	settings := p.settings.Load()
	if !settings.LogAppendTime || len(data) < batch.HeaderBytes {
		return p.validateAndAppend(data, settings, options)
	}
	// Validation stamps the time, and would refuse its own stamp in a retry.
	sent := [batch.HeaderBytes]byte(data)
	appended, err := p.validateAndAppend(data, settings, options)
	if err != nil {
		copy(data, sent[:])
	}
	return appended, err
}

func (p *Partition) validateAndAppend(data []byte, settings *config.Topic, options AppendOptions) (Appended, error) {
	if to, needed := recompression(data, settings); needed {
		return p.appendRecompressed(data, to, settings, options)
	}
	if err := p.validate(data, settings, options); err != nil {
		return Appended{}, err
	}
	return p.append(data, settings, options)
}

// AppendInternal appends a batch that the broker built, and returns the offset
// after it. If it is transactional it has no sequence number. It blocks.
func (p *Partition) AppendInternal(b batch.Batch) (endOffset int64, err error) {
	settings := p.settings.Load()
	if err := checkSize(len(b), settings); err != nil {
		return 0, err
	}
	appended, err := p.append(b, settings, AppendOptions{NowMillis: time.Now().UnixMilli(), MayBlock: true, AllReplicas: true})
	return appended.EndOffset, err
}

func (p *Partition) append(b batch.Batch, settings *config.Topic, options AppendOptions) (Appended, error) {
	options.Span.Enter(probe.Append)
	for {
		highWatermark := p.HighWatermark()
		appended, err := p.tryAppend(b, settings, options)
		if err == nil {
			p.wakeSince(highWatermark)
			return appended, nil
		}
		if !options.MayBlock || !errors.Is(err, ErrWouldBlock) {
			return Appended{}, err
		}
		if err := p.makeRoom(b); err != nil {
			return Appended{}, p.storageError("write to", err)
		}
	}
}

func (p *Partition) tryAppend(b batch.Batch, settings *config.Topic, options AppendOptions) (Appended, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.CheckLeader(-1); err != nil {
		return Appended{}, err
	}
	current := p.role.Load()
	if options.AllReplicas && current.Short() {
		return Appended{}, p.tooFewInSync(errcode.NotEnoughReplicas, current)
	}
	baseOffset, leaderEpoch := p.EndOffset(), current.LeaderEpoch
	sender := p.state.producers.lookup(b)
	if b.ProducerID() >= 0 || b.Transactional() {
		if earlier, repeated, err := p.checkProducer(sender, b, options); repeated || err != nil {
			earlier.leaderEpoch = leaderEpoch
			return earlier, err
		}
	}
	log := p.log.Load()
	if log == nil {
		return Appended{}, ErrWouldBlock
	}

	b.Stamp(baseOffset, leaderEpoch)
	if err := log.Append(b); err != nil {
		b.Stamp(0, leaderEpoch) // a retry validates it again
		if errors.Is(err, ErrWouldBlock) {
			return Appended{}, ErrWouldBlock
		}
		return Appended{}, p.storageError("write to", err)
	}
	appended := placeOf(b)
	appended.leaderEpoch = leaderEpoch
	if b.ProducerID() >= 0 {
		p.recordProducer(sender, b, options.NowMillis)
	}
	p.afterAppend(appended.EndOffset, settings)
	return appended, nil
}

// checkProducer judges a batch by what its producer did before. The caller holds mu.
func (p *Partition) checkProducer(sender *producer, b batch.Batch, options AppendOptions) (earlier Appended, repeated bool, err error) {
	if b.Control() {
		return Appended{}, false, p.checkMarker(sender, b, options.EpochPerTransaction)
	}
	if b.Transactional() {
		if err := p.checkAdmitted(sender, b); err != nil || b.BaseSequence() < 0 {
			return Appended{}, false, err
		}
	}
	if earlier, repeated = sender.duplicateOf(b); repeated {
		return earlier, true, nil
	}
	if options.Pipelined {
		if earlier, repeated, err = sender.placePipelined(b); repeated || err != nil {
			return earlier, repeated, err
		}
	}
	err = sender.checkSequence(b, p.EndOffset() == 0 || (options.EpochPerTransaction && b.Transactional()))
	if err == nil && !b.Transactional() && p.state.transactions.isOpen(b.ProducerID()) {
		err = errcode.New(errcode.InvalidTxnState, "producer %d has an open transaction, and the batch is not transactional", b.ProducerID())
	}
	return Appended{}, false, err
}

// recordProducer follows an appended batch that has a producer. The caller holds mu.
func (p *Partition) recordProducer(sender *producer, b batch.Batch, nowMillis int64) {
	p.state.producers.record(sender, b, nowMillis)
	if !b.Transactional() {
		return
	}
	if entry, aborted := p.state.transactions.record(b); aborted {
		p.aborted.add(entry)
	}
	if b.Control() {
		p.voidAdmissions(b.ProducerID())
	}
}

func placeOf(b batch.Batch) Appended {
	appended := Appended{BaseOffset: b.BaseOffset(), EndOffset: b.LastOffset() + 1, TimestampMillis: -1}
	if b.LogAppendTime() {
		appended.TimestampMillis = b.MaxTimestamp()
	}
	return appended
}

func (p *Partition) makeRoom(b batch.Batch) error {
	if err := p.ensureLog(); err != nil {
		return err
	}
	return p.withLog(func(log *segment.Log) error { return log.MakeRoom(b) })
}

func checkSize(sizeBytes int, settings *config.Topic) error {
	switch {
	case sizeBytes > settings.MaxMessageBytes:
		return errcode.New(errcode.MessageTooLarge, "the batch has %d bytes and max.message.bytes is %d", sizeBytes, settings.MaxMessageBytes)
	case int64(sizeBytes) > settings.SegmentBytes:
		return errcode.New(errcode.RecordListTooLarge, "the batch has %d bytes and segment.bytes is %d", sizeBytes, settings.SegmentBytes)
	default:
		return nil
	}
}
