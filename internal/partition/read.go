package partition

import (
	"context"
	"errors"
	"slices"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/segment"
)

// scanChunkBytes is how much Scan reads at a time.
const scanChunkBytes = 1 << 20

// ReadOptions says which records to find.
type ReadOptions struct {
	Offset   int64
	MaxBytes int
	// AtLeastOne returns the first batch even if it exceeds MaxBytes.
	AtLeastOne bool
	// MayBlock is false on a reactor. When true, cold records are read into
	// the page cache so that sending them will not block either.
	MayBlock bool
	// ReadCommitted stops at the last stable offset and lists aborted transactions.
	ReadCommitted bool
	// Uncommitted goes on to the log's end, for a follower.
	Uncommitted bool
}

// Fetched is the result of a read.
type Fetched struct {
	// Records is whole batches, starting with the one that holds the offset.
	// Its file must be queued for sending or released.
	Records segment.Range
	// Aborted is, for ReadCommitted, the aborted transactions that overlap
	// Records, in the order of their markers. The reader drops their batches.
	Aborted []AbortedTransaction

	HighWatermark, LastStableOffset, StartOffset int64

	role *role
}

// TakeRecords hands the records, and the duty to release them, to the caller.
func (f *Fetched) TakeRecords() segment.Range {
	records := f.Records
	f.Records = segment.Range{}
	return records
}

// Release gives up the records without sending them.
func (f *Fetched) Release() {
	f.Aborted = nil
	if records := f.TakeRecords(); records.File != nil {
		records.File.Release()
	}
}

// Moved reports whether another read might find more than fetched did.
func (p *Partition) Moved(fetched *Fetched) bool {
	return p.HighWatermark() != fetched.HighWatermark || p.LastStableOffset() != fetched.LastStableOffset ||
		p.role.Load() != fetched.role || p.Err() != nil
}

// Read finds records below the high watermark. It copies nothing, and takes no
// lock unless it may block.
func (p *Partition) Read(options ReadOptions) (Fetched, error) {
	cuts := p.cuts.Load()
	fetched, err := p.read(options)
	if cuts%2 == 1 || p.cuts.Load() != cuts {
		fetched.Release()
		return Fetched{}, errBeingCut
	}
	return fetched, err
}

func (p *Partition) read(options ReadOptions) (Fetched, error) {
	if err := p.Err(); err != nil {
		return Fetched{}, err
	}
	current := p.role.Load()
	startOffset := p.StartOffset() // first, so that it cannot pass the high watermark
	highWatermark := p.HighWatermark()
	fetched := Fetched{HighWatermark: highWatermark, LastStableOffset: p.stableOffset(startOffset, highWatermark), StartOffset: startOffset, role: current}
	if options.Offset < startOffset || options.Offset > p.EndOffset() {
		return Fetched{}, p.outOfRange(options.Offset)
	}
	limitOffset := highWatermark
	if options.ReadCommitted {
		limitOffset = fetched.LastStableOffset
	} else if options.Uncommitted {
		limitOffset = p.EndOffset()
	}
	if options.Offset >= limitOffset || (options.MaxBytes <= 0 && !options.AtLeastOne) {
		return fetched, nil
	}
	var err error
	if options.ReadCommitted {
		err = p.readCommitted(options, &fetched)
	} else {
		fetched.Records, err = p.readLog(options, limitOffset)
	}
	return fetched, err
}

func (p *Partition) readCommitted(options ReadOptions, fetched *Fetched) (err error) {
	index := &p.aborted
	collect := func(t AbortedTransaction) { fetched.Aborted = append(fetched.Aborted, t) }
	for {
		floorOffset := index.load().floorOffset
		if fetched.Records, err = p.readLog(options, fetched.LastStableOffset); err != nil || fetched.Records.File == nil {
			return err
		}
		if options.MayBlock {
			err = p.VisitAborted(options.Offset, fetched.Records.NextOffset, collect)
		} else {
			err = index.visit(options.Offset, fetched.Records.NextOffset, false, collect)
		}
		// Records stay readable after they are deleted, and their entries do not.
		if err == nil && index.load().floorOffset == floorOffset {
			return nil
		}
		if fetched.Release(); err != nil {
			return err
		}
	}
}

func (p *Partition) readLog(options ReadOptions, limitOffset int64) (segment.Range, error) {
	records, err := p.log.Load().Read(segment.Query{
		Offset: options.Offset, LimitOffset: limitOffset, MaxBytes: max(options.MaxBytes, 0),
		AtLeastOne: options.AtLeastOne, MayBlock: options.MayBlock,
	})
	switch {
	case err == nil, errors.Is(err, ErrWouldBlock):
		return records, err
	case errors.Is(err, segment.ErrOutOfRange):
		return records, p.outOfRange(options.Offset)
	default:
		return records, p.readError(err)
	}
}

// readError gives damage a code that clients report. They would retry a storage error in silence, for ever.
func (p *Partition) readError(cause error) error {
	if _, damaged := errors.AsType[*segment.DamageError](cause); !damaged || p.Err() != nil {
		return p.storageError("read", cause)
	}
	p.store.limitedLogger.Error("cannot serve damaged records", "partition", p.ID, "cause", cause, "remedy", repairAdvice)
	return errcode.New(errcode.CorruptMessage, "cannot read %s: %v", p.ID, cause)
}

func (p *Partition) outOfRange(offset int64) error {
	return errcode.New(errcode.OffsetOutOfRange, "offset %d is outside %s, which runs from %d to %d", offset, p.ID, p.StartOffset(), p.EndOffset())
}

// Scan calls visit with each batch from the log's start to its end, checking
// every CRC. A batch is valid only during the call. Scan blocks.
func (p *Partition) Scan(ctx context.Context, visit func(batch.Batch) error) error {
	var chunk []byte
	for offset, endOffset := p.StartOffset(), p.EndOffset(); offset < endOffset; {
		if err := errors.Join(ctx.Err(), p.Err()); err != nil {
			return err
		}
		records, err := p.readLog(ReadOptions{Offset: offset, MaxBytes: scanChunkBytes, AtLeastOne: true, MayBlock: true}, endOffset)
		if err != nil || records.File == nil {
			return err
		}
		chunk = slices.Grow(chunk[:0], records.SizeBytes)[:records.SizeBytes]
		err = records.CopyTo(chunk)
		records.File.Release()
		if err != nil {
			return p.storageError("read", err)
		}
		if err := p.visitBatches(chunk, records.PositionBytes, visit); err != nil {
			return err
		}
		offset = records.NextOffset
	}
	return p.Err()
}

func (p *Partition) visitBatches(rest batch.Batch, positionBytes int64, visit func(batch.Batch) error) error {
	for len(rest) > 0 {
		if !rest.CRCValid() {
			return errcode.New(errcode.CorruptMessage, "%s has a damaged batch at position %d of a segment; penstock log verify names the file", p.ID, positionBytes)
		}
		sizeBytes := rest.Size()
		if err := visit(rest[:sizeBytes]); err != nil {
			return err
		}
		rest, positionBytes = rest[sizeBytes:], positionBytes+int64(sizeBytes)
	}
	return nil
}
