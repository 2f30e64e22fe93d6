package segment

import (
	"errors"
	"fmt"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Query says which batches to read.
type Query struct {
	Offset      int64 // the first batch is the one that holds it, or the next after a gap
	LimitOffset int64 // every batch lies wholly below it
	MaxBytes    int
	AtLeastOne  bool // return the first batch even if it exceeds MaxBytes
	MayBlock    bool // wait for the disk rather than return ErrWouldBlock
}

// Range is a run of whole batches in one file. The caller must release File, which is nil if the range is empty.
type Range struct {
	File          *File
	PositionBytes int64
	SizeBytes     int
	NextOffset    int64 // where to read next
	More          bool  // MaxBytes or the end of the segment, not LimitOffset, ended the range
}

// CopyTo fills dst with the first bytes of the range.
func (r Range) CopyTo(dst []byte) error {
	switch toBytes := r.PositionBytes + int64(len(dst)); {
	case len(dst) > r.SizeBytes:
		return fmt.Errorf("cannot copy %d bytes from a range of %d", len(dst), r.SizeBytes)
	case len(dst) == 0:
		return nil
	case r.File.prefaulted(r.PositionBytes, toBytes):
		return r.File.data.Access(r.PositionBytes, toBytes, func(mapped []byte) { copy(dst, mapped) })
	}
	return r.File.data.Read(dst, r.PositionBytes)
}

// Read finds the batches that q asks for, without a lock or an allocation while their segment is open.
//
// Without MayBlock it returns ErrWouldBlock unless the whole range is in the page cache, as this process wrote or
// checked it. With MayBlock it reads the range in and checks every batch on the way: it stops before a damaged
// one, and returns a *DamageError if that is the first.
func (l *Log) Read(q Query) (r Range, err error) {
	if r, err = l.readView(l.view.Load(), q); err == nil || !errors.Is(err, errReplaced) {
		return r, err // the usual case, without the cost of a closure
	}
	err = l.withView(q.MayBlock, func(v *view) (err error) {
		r, err = l.readView(v, q)
		return err
	})
	return r, err
}

func (l *Log) readView(v *view, q Query) (Range, error) {
	endOffset := v.endOffset()
	q.LimitOffset = min(q.LimitOffset, endOffset)
	switch {
	case l.closed.Load():
		return Range{}, ErrClosed
	case q.Offset < v.startOffset || q.Offset > endOffset:
		return Range{}, ErrOutOfRange
	case q.Offset >= q.LimitOffset:
		return Range{NextOffset: q.Offset}, nil
	}
	s := v.holding(q.Offset)
	if s.baseOffset >= q.LimitOffset { // nothing but a gap is left
		return Range{NextOffset: q.LimitOffset}, nil
	}
	if !q.MayBlock && s.suspect.Load() {
		return Range{}, ErrWouldBlock
	}
	f, err := l.store.acquire(s, q.MayBlock)
	if err != nil {
		return Range{}, err
	}
	c := cursor{segment: s, file: f, end: s.loadEnd(), mayBlock: q.MayBlock}
	r, err := c.read(q)
	if s.lend(r.PositionBytes + int64(r.SizeBytes)); s.stale.Load() {
		r, err = Range{}, errReplaced
	}
	if r.File == nil {
		f.Release()
	}
	return r, err
}

// A cursor finds boundaries in one segment, as it was when its end was loaded.
type cursor struct {
	segment  *segment
	file     *File
	end      boundary
	mayBlock bool
}

func (c *cursor) read(q Query) (Range, error) {
	from, to, more, err := c.locate(q)
	if err != nil {
		if asDamage(err) == nil {
			return Range{}, err
		}
		c.segment.suspect.Store(true)
		if to == from {
			return Range{}, err
		}
		more = true // the good batches go first, and the next read reports the damage
	}
	if to == from {
		return Range{NextOffset: q.Offset, More: more}, nil
	}
	if c.segment.sealed.Load() {
		c.file.noticeChange()
	}
	cached := c.file.cached(from.positionBytes(), to.positionBytes())
	if !cached {
		c.file.trust.withdraw(c.end.positionBytes())
	}
	if c.mayBlock {
		checked, err := c.segment.scan(c.file.data, from, to, func(boundary, batch.Batch) error { return nil })
		if err != nil {
			c.segment.suspect.Store(true)
			if checked == from {
				return Range{}, err
			}
			to, more = checked, true
		}
		c.file.trust.add(from.positionBytes(), to.positionBytes())
	} else if !cached || c.segment.suspect.Load() || !c.file.trust.covers(from.positionBytes(), to.positionBytes()) {
		return Range{}, ErrWouldBlock
	}
	c.file.served.Store(uint64(to))
	return Range{
		File:          c.file,
		PositionBytes: from.positionBytes(),
		SizeBytes:     int(to.positionBytes() - from.positionBytes()),
		NextOffset:    c.segment.offsetAt(to),
		More:          more,
	}, nil
}

// locate returns the boundaries around the batches for q. With an error, they enclose those before its cause.
func (c *cursor) locate(q Query) (from, to boundary, more bool, err error) {
	from, _, err = c.seek(0, c.limitAt(q.Offset, maxSpan))
	if err != nil {
		return from, from, false, err
	}
	maxBytes := min(max(int64(q.MaxBytes), 0), maxSpan)
	to, next, err := c.seek(from, c.limitAt(q.LimitOffset, from.positionBytes()+maxBytes))
	nextFits := next != to && c.segment.offsetAt(next) <= q.LimitOffset
	if to == from && q.AtLeastOne && nextFits {
		return from, next, c.segment.offsetAt(next) < q.LimitOffset, nil
	}
	return from, to, nextFits || to == c.end && c.segment.offsetAt(to) < q.LimitOffset, err
}

// limitAt turns an offset and a position into a limit within the segment.
func (c *cursor) limitAt(offset, positionBytes int64) boundary {
	relativeOffset := max(offset, c.segment.baseOffset) - c.segment.baseOffset
	return makeBoundary(min(relativeOffset, c.end.relativeOffset()), min(positionBytes, c.end.positionBytes()))
}

// seek returns the last boundary within limit, starting from one that is. If it had to look at the batch there to
// know, next is the boundary after that batch; otherwise next equals at.
func (c *cursor) seek(from, limit boundary) (at, next boundary, err error) {
	if at = limit; limit != c.end {
		at = c.nearest(from, limit)
	}
	if at != from && at.positionBytes() <= from.positionBytes() {
		// A damaged length has carried an earlier walk past a boundary that is known to be true.
		return from, from, c.segment.damagedAt(from, "the length of an earlier batch is wrong")
	}
	if limit == c.end {
		return limit, limit, nil
	}
	w := walk{segment: c.segment, end: c.end, limit: limit, at: at, next: at}
	for err == nil && !w.done() {
		err = c.feed(&w)
	}
	return w.at, w.next, err
}

// nearest returns the last boundary within limit that is known without reading.
func (c *cursor) nearest(best, limit boundary) boundary {
	// A boundary found by walking a damaged segment may be false.
	if served := boundary(c.file.served.Load()); served.within(limit) && !c.segment.suspect.Load() {
		best = max(best, served)
	}
	for i := 0; i < recentBatches && best.relativeOffset() < limit.relativeOffset(); i++ {
		if recent := boundary(c.file.recent[i].Load()); recent.within(limit) {
			best = max(best, recent)
		}
	}
	if best.relativeOffset() == limit.relativeOffset() {
		return best
	}
	return max(best, c.file.index.floor(limit).at)
}

// headerChunkBytes is how much is read at once while walking over small batches. Copying it costs about as
// much as the system call.
const headerChunkBytes = 8 << 10

// feed gives a walk the bytes at its position: from the mapping if they are prefaulted, or else by reading.
func (c *cursor) feed(w *walk) (err error) {
	fromBytes, endBytes := w.at.positionBytes(), c.end.positionBytes()
	if endBytes-fromBytes < batch.HeaderBytes {
		return c.segment.damagedAt(w.at, "no batch header")
	}
	if toBytes := min(fromBytes+indexIntervalBytes+batch.HeaderBytes, endBytes); c.file.prefaulted(fromBytes, toBytes) {
		if fault := c.file.data.Access(fromBytes, toBytes, func(mapped []byte) { err = w.over(mapped) }); fault != nil {
			return fault
		}
		return err
	}
	if !w.amongSmall {
		var header [batch.HeaderBytes]byte
		return c.readAndWalk(w, header[:])
	}
	var chunk [headerChunkBytes]byte
	return c.readAndWalk(w, chunk[:min(headerChunkBytes, endBytes-fromBytes)])
}

func (c *cursor) readAndWalk(w *walk, chunk []byte) error {
	if !c.file.data.ReadCached(chunk, w.at.positionBytes()) {
		if c.file.trust.withdraw(c.end.positionBytes()); !c.mayBlock {
			return ErrWouldBlock
		}
		if err := c.file.data.Read(chunk, w.at.positionBytes()); err != nil {
			return c.segment.readFailure(w.at, err)
		}
	}
	return w.over(chunk)
}

// A walk moves from header to header until the next batch would pass its limit.
type walk struct {
	segment    *segment
	end, limit boundary
	at, next   boundary // they differ once a batch has passed the limit
	amongSmall bool     // the latest batch was small enough that a chunk would hold several
}

func (w *walk) done() bool {
	return w.next != w.at || w.at.relativeOffset() == w.limit.relativeOffset()
}

// over walks the headers in chunk, which starts at the walk's position.
func (w *walk) over(chunk []byte) error {
	for len(chunk) >= batch.HeaderBytes && !w.done() {
		next, err := w.segment.step(w.at, chunk, w.end)
		if err != nil {
			return err
		}
		if w.next = next; next.within(w.limit) {
			sizeBytes := int(next.positionBytes() - w.at.positionBytes())
			w.at, w.amongSmall = next, sizeBytes < headerChunkBytes/2
			chunk = chunk[min(sizeBytes, len(chunk)):]
		}
	}
	return nil
}
