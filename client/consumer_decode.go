package client

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
)

const (
	// maxInflatedBytes keeps a hostile batch from taking all memory. It is well above what a broker accepts by default.
	maxInflatedBytes = 1 << 30
	// maxCopiedBytes ends a Poll early, so that its copies of inflated records fit a buffer that is kept.
	maxCopiedBytes = maxKeptBytes / 2
	// Header keys repeat, so this many of up to this length are turned into strings only once.
	maxHeaderKeys     = 1024
	maxHeaderKeyBytes = 256
)

// decoder is Poll's place inside a push, which it may take several calls to get through.
type decoder struct {
	source       *feed // nil between pushes
	cursor       *cursor
	subscription uint32
	push         native.Records // its Batches and Aborted shrink from the front
	aborted      []native.Aborted
	aborting     map[int64]bool // producers that are inside an aborted transaction

	batch  batch.Batch // nil between batches
	reader batch.Reader
	record batch.Record

	// What this Poll returns.
	count      int
	headers    []Header
	copied     []byte // inflated records, since the next batch overwrites the reader's buffer
	headerKeys map[string]string
}

func (d *decoder) recycle() {
	d.count, d.headers, d.copied = 0, d.headers[:0], reuse(d.copied)
}

func (c *consumer) full() bool { return c.count >= c.MaxPollRecords || len(c.copied) >= maxCopiedBytes }

// begin points the decoder at the push that it has just been filled with.
func (d *decoder) begin(f *feed, cur *cursor) {
	d.source, d.cursor, d.subscription, d.batch = f, cur, cur.subscription, nil
	d.aborted = d.push.Aborted
	slices.SortFunc(d.aborted, func(a, b native.Aborted) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	clear(d.aborting)
}

// decode goes on with the current push until that is done or the Poll is full.
func (c *consumer) decode() {
	for cur := c.cursor; c.source != nil && !c.full(); {
		var err error
		switch {
		case cur.feed != c.source || cur.subscription != c.subscription:
			c.source = nil
		case c.batch != nil:
			err = c.decodeRecords(cur)
		case len(c.push.Batches) > 0:
			err = c.openBatch(cur)
		default:
			c.skipTo(cur, c.push.NextOffset, cur.position.epoch)
			cur.backoff, c.source = backoff{}, nil
		}
		if err != nil {
			c.stall(cur, err)
		}
	}
}

func (c *consumer) skipTo(cur *cursor, offset int64, epoch int32) {
	if offset > cur.position.offset {
		c.advance(cur, position{offset, epoch})
	}
}

func (c *consumer) openBatch(cur *cursor) error {
	b := batch.Batch(c.push.Batches)
	if len(b) < batch.HeaderBytes || b.Size() < batch.HeaderBytes || b.Size() > len(b) {
		return fmt.Errorf("%w: its length is impossible", ErrCorrupt)
	}
	b, c.push.Batches = b[:b.Size()], b[b.Size():]
	if !b.CRCValid() {
		return fmt.Errorf("%w: it does not match its checksum", ErrCorrupt)
	}
	if c.hides(b) || b.RecordCount() == 0 {
		c.skipTo(cur, b.LastOffset()+1, b.LeaderEpoch())
		return nil
	}
	if err := c.reader.Reset(b, maxInflatedBytes); err != nil {
		return errors.Join(ErrCorrupt, err)
	}
	c.batch = b
	return nil
}

// hides reports whether b is a marker or part of an aborted transaction. It must see every batch of the push.
func (d *decoder) hides(b batch.Batch) bool {
	for ; len(d.aborted) > 0 && d.aborted[0].FirstOffset <= b.LastOffset(); d.aborted = d.aborted[1:] {
		if d.aborting == nil {
			d.aborting = map[int64]bool{}
		}
		d.aborting[d.aborted[0].ProducerID] = true
	}
	if b.Control() {
		delete(d.aborting, b.ProducerID())
		return true
	}
	return b.Transactional() && d.aborting[b.ProducerID()]
}

func (c *consumer) decodeRecords(cur *cursor) error {
	r, epoch, inflated := &c.record, c.batch.LeaderEpoch(), c.batch.Compression() != batch.None
	for !c.full() {
		if !c.reader.Next(r) {
			if err := c.reader.Err(); err != nil {
				return errors.Join(ErrCorrupt, err)
			}
			c.skipTo(cur, c.batch.LastOffset()+1, epoch) // compaction may have taken the last records
			c.batch = nil
			return nil
		}
		if r.Offset < cur.position.offset {
			continue
		}
		if inflated {
			c.copyOut(r)
		}
		if err := c.deserialize(c.count, cur.TopicPartition, r, c.convert(r.Headers)); err != nil {
			c.skipTo(cur, r.Offset, epoch) // so that the error names this record
			return err
		}
		c.count++
		c.advance(cur, position{r.Offset + 1, epoch})
	}
	return nil
}

func (d *decoder) copyOut(r *batch.Record) {
	r.Key, r.Value = d.keep(r.Key), d.keep(r.Value)
	for i := range r.Headers {
		r.Headers[i].Value = d.keep(r.Headers[i].Value)
	}
}

func (d *decoder) keep(data []byte) []byte {
	if len(data) == 0 {
		return data
	}
	d.copied = append(d.copied, data...)
	return slices.Clip(d.copied[len(d.copied)-len(data):])
}

func (d *decoder) convert(headers []batch.Header) []Header {
	if len(headers) == 0 {
		return nil
	}
	for _, h := range headers {
		d.headers = append(d.headers, Header{d.headerKey(h.Key), h.Value})
	}
	return slices.Clip(d.headers[len(d.headers)-len(headers):])
}

func (d *decoder) headerKey(data []byte) string {
	if key, ok := d.headerKeys[string(data)]; ok {
		return key
	}
	key := string(data)
	if len(key) <= maxHeaderKeyBytes {
		if d.headerKeys == nil || len(d.headerKeys) >= maxHeaderKeys {
			d.headerKeys = map[string]string{}
		}
		d.headerKeys[key] = key
	}
	return key
}
