package segment

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/bits"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/mmap"
)

// Fields of a batch that its checksum does not cover.
const (
	batchLengthPosition = 8
	batchEpochPosition  = 12
	batchMagicPosition  = 16
)

// A salvage reads what can be saved of a damaged segment file.
type salvage struct {
	segment     *segment
	reader      scanner
	limitOffset int64           // no batch of the segment reaches it
	epochs      map[int64]int32 // the right leader epochs, by position, of batches that have a wrong one

	positionBytes, nextOffset int64
	skipping                  bool // bytes have been passed over since the last batch, starting at skippedBytes
	skippedBytes              int64
	changes                   []Change
}

// run visits each batch that is intact or can be made so. A nil file has none.
func (v *salvage) run(data *mmap.File, visit func(batch.Batch) error) (err error) {
	v.positionBytes, v.nextOffset, v.skipping, v.changes = 0, v.segment.baseOffset, false, nil
	if data == nil {
		return nil
	}
	buffer := getBuffer()
	defer buffers.Put(buffer)
	v.reader = scanner{data: data, buffer: buffer[:], readBytes: maxScanBytes}
	if v.reader.limitBytes, err = data.SizeBytes(); err != nil {
		return err
	}
	for v.reader.limitBytes = min(v.reader.limitBytes, maxSpan); v.positionBytes < v.reader.limitBytes && v.nextOffset < v.limitOffset; {
		b, err := v.take()
		if err == nil && b == nil {
			err = v.skip()
		} else if err == nil {
			v.positionBytes, v.nextOffset, v.skipping = v.positionBytes+int64(len(b)), b.LastOffset()+1, false
			err = visit(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// take returns the batch at the present position, corrected, or nil if it is beyond saving.
func (v *salvage) take() (batch.Batch, error) {
	var corrected []string
	b, err := v.intactAt(v.positionBytes)
	if b = bytes.Clone(b); b == nil && err == nil {
		b, err = v.mend()
		corrected = append(corrected, "a flipped bit")
	}
	if b == nil || err != nil {
		return nil, err
	}
	following, err := v.headerAt(v.positionBytes + int64(len(b)))
	baseOffset, placed := v.place(b, following)
	if err != nil || !placed {
		return nil, err
	}
	if baseOffset != b.BaseOffset() {
		corrected = append(corrected, fmt.Sprintf("the base offset, which was %d", b.BaseOffset()))
	}
	epoch, wrong := v.epochs[v.positionBytes]
	if wrong {
		corrected = append(corrected, fmt.Sprintf("the leader epoch, which was %d", b.LeaderEpoch()))
	} else {
		epoch = b.LeaderEpoch()
	}
	if b.Stamp(baseOffset, epoch); v.skipping {
		v.noteLoss(baseOffset)
	}
	for _, what := range corrected {
		v.changes = append(v.changes, Change{v.segment.path(logSuffix), v.positionBytes, baseOffset, b.LastOffset(), what})
	}
	return b, nil
}

// noteLoss records that nothing is left of the offsets before endOffset.
func (v *salvage) noteLoss(endOffset int64) {
	positionBytes := v.positionBytes
	if v.skipping {
		positionBytes = v.skippedBytes
	}
	if v.nextOffset < endOffset {
		v.changes = append(v.changes, Change{v.segment.path(logSuffix), positionBytes, v.nextOffset, endOffset - 1, ""})
	}
}

// place decides an intact batch's base offset, which no checksum covers, by its neighbours.
func (v *salvage) place(b, following batch.Batch) (baseOffset int64, ok bool) {
	claimed, count := b.BaseOffset(), int64(b.LastOffsetDelta())+1
	latest := int64(-1) // the last place that leaves room for the following batch
	if following != nil {
		latest = following.BaseOffset() - count
	}
	fits := func(offset int64) bool {
		return offset >= v.nextOffset && offset <= v.limitOffset-count &&
			(offset == v.nextOffset || v.skipping || offset <= v.segment.gapLimit.Load())
	}
	switch {
	case claimed == v.nextOffset, latest == v.nextOffset:
		return v.nextOffset, fits(v.nextOffset)
	case fits(claimed) && (claimed <= latest || latest < v.nextOffset):
		return claimed, true
	case oneBitApart(claimed, v.nextOffset):
		return v.nextOffset, fits(v.nextOffset)
	}
	return latest, fits(latest) && oneBitApart(claimed, latest)
}

func oneBitApart(a, b int64) bool { return bits.OnesCount64(uint64(a^b)) == 1 }

// skip moves on to the next place where a batch of this segment may start.
func (v *salvage) skip() error {
	if !v.skipping {
		v.skipping, v.skippedBytes = true, v.positionBytes
	}
	// A header that leads to its successor is believed, since a record's value may hold what looks like a batch.
	header, err := v.headerAt(v.positionBytes)
	if header != nil {
		nextBytes, nextOffset := v.positionBytes+int64(header.Size()), header.LastOffset()+1
		if header, err = v.headerAt(nextBytes); header != nil && header.BaseOffset() == nextOffset {
			v.positionBytes = nextBytes
			return nil
		}
	}
	for v.positionBytes++; err == nil && v.positionBytes < v.reader.limitBytes; v.positionBytes++ {
		if header, err = v.headerAt(v.positionBytes); header == nil || header.BaseOffset() < v.nextOffset || header.BaseOffset() >= v.limitOffset {
			continue
		}
		if b, err := v.intactAt(v.positionBytes); b != nil || err != nil {
			return err
		}
	}
	return err
}

// headerAt returns nil unless the bytes at a position could start a batch. They are valid until the next read.
func (v *salvage) headerAt(positionBytes int64) (batch.Batch, error) {
	header, err := v.reader.bytesAt(positionBytes, batch.HeaderBytes)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, nil
	}
	if err != nil || !isHeader(header, math.MaxInt32) {
		return nil, err
	}
	return header, nil
}

func isHeader(header batch.Batch, maxBytes int64) bool {
	return header.Magic() == 2 && header.Size() >= batch.HeaderBytes && int64(header.Size()) <= maxBytes && header.LastOffsetDelta() >= 0
}

func (v *salvage) intactAt(positionBytes int64) (batch.Batch, error) {
	header, err := v.headerAt(positionBytes)
	if header == nil || positionBytes+int64(header.Size()) > v.reader.limitBytes {
		return nil, err
	}
	return v.reader.batchAt(positionBytes, header)
}

// mend returns the batch at the present position if flipping one bit makes it intact. It tries no batch larger
// than a buffer, as the chance that worse damage looks like one bit grows with the size.
func (v *salvage) mend() (batch.Batch, error) {
	held, err := v.reader.bytesAt(v.positionBytes, min(bufferBytes, v.reader.limitBytes-v.positionBytes))
	if err != nil || len(held) < batch.HeaderBytes {
		return nil, err
	}
	b := batch.Batch(bytes.Clone(held))
	framed := func() bool { return isHeader(b, int64(len(b))) }
	var candidates []int
	for bit := 8 * batchLengthPosition; bit < 8*(batchCRCPosition+crcBytes); bit++ {
		if bit/8 < batchEpochPosition || bit/8 >= batchMagicPosition {
			candidates = append(candidates, bit)
		}
	}
	if b.Size() >= batch.HeaderBytes && b.Size() <= len(b) {
		candidates = append(candidates, flippedBit(b[:b.Size()])...)
	}
	for _, bit := range candidates {
		if b[bit/8] ^= 1 << (bit % 8); framed() && b.CRCValid() && decodes(b[:b.Size()]) {
			return b[:b.Size()], nil
		}
		b[bit/8] ^= 1 << (bit % 8)
	}
	return nil, nil
}

// flippedBit returns the one bit, if there is one, whose flip explains a batch's wrong checksum. A flip changes a
// CRC by a value that depends only on its distance from the end, and is different for each.
func flippedBit(b batch.Batch) []int {
	const coveredFrom = batchCRCPosition + crcBytes
	difference := crc32.Checksum(b[coveredFrom:], castagnoli) ^ bigEndian.Uint32(b[batchCRCPosition:])
	change := uint32(1)
	for bit := 8*len(b) - 1; bit >= 8*coveredFrom; bit-- {
		if change = change>>1 ^ crc32.Castagnoli*(change&1); change == difference {
			return []int{bit}
		}
	}
	return nil
}

func decodes(b batch.Batch) bool {
	var records batch.Reader
	_ = records.Reset(b, math.MaxInt32) // Err repeats it
	var record batch.Record
	for more := true; more; {
		more = records.Next(&record)
	}
	return records.Err() == nil
}
