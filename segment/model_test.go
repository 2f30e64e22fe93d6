package segment

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

// twin is the obvious log: lists that are searched from the start.
type twin struct {
	options   Options
	segments  [][]twinBatch // the last is the active one
	start     int64
	endOffset int64
}

type twinBatch struct {
	batch.Batch
	timestamps []int64
}

func sizeOf(batches []twinBatch) (sizeBytes int64) {
	for _, b := range batches {
		sizeBytes += int64(len(b.Batch))
	}
	return sizeBytes
}

func (w *twin) sizeBytes() (sizeBytes int64) {
	for _, s := range w.segments {
		sizeBytes += sizeOf(s)
	}
	return sizeBytes
}

func (w *twin) add(b twinBatch) {
	active := w.segments[len(w.segments)-1]
	if len(active) > 0 && (sizeOf(active)+int64(len(b.Batch)) > w.options.SegmentBytes ||
		b.MaxTimestamp()-active[0].MaxTimestamp() > w.options.SegmentAge.Milliseconds()) {
		w.segments, active = append(w.segments, nil), nil
	}
	w.segments[len(w.segments)-1] = append(active, b)
	w.endOffset = b.LastOffset() + 1
}

func (w *twin) read(q Query) (data []byte, nextOffset int64, more bool) {
	nextOffset = q.Offset
	for _, s := range w.segments {
		for _, b := range s {
			switch {
			case b.LastOffset() < q.Offset:
				continue
			case b.LastOffset() >= q.LimitOffset:
				return data, nextOffset, false
			case len(data)+len(b.Batch) > q.MaxBytes && (data != nil || !q.AtLeastOne):
				return data, nextOffset, true
			}
			data, nextOffset = append(data, b.Batch...), b.LastOffset()+1
			if len(data) > q.MaxBytes {
				break
			}
		}
		if data != nil {
			break
		}
	}
	return data, nextOffset, nextOffset < min(q.LimitOffset, w.endOffset)
}

func (w *twin) offsetForTime(timestamp, limitOffset int64) Found {
	for _, s := range w.segments {
		for _, b := range s {
			for i, got := range b.timestamps {
				if offset := b.BaseOffset() + int64(i); got >= timestamp && offset >= w.start && offset < limitOffset {
					return Found{offset, got, b.LeaderEpoch()}
				}
			}
		}
	}
	return notFound
}

func (w *twin) offsetOfMaxTime(limitOffset int64) Found {
	largest := int64(-1)
	for _, s := range w.segments {
		for _, b := range s {
			for i, timestamp := range b.timestamps {
				if b.LastOffset() < limitOffset && b.BaseOffset()+int64(i) >= w.start {
					largest = max(largest, timestamp)
				}
			}
		}
	}
	if largest < 0 {
		return notFound
	}
	return w.offsetForTime(largest, limitOffset)
}

func (w *twin) deleteWhile(limitOffset int64, expired func([]twinBatch) bool) {
	for s := w.segments[0]; len(s) > 0 && s[len(s)-1].LastOffset() < limitOffset && expired(s); s = w.segments[0] {
		w.start, w.segments = s[len(s)-1].LastOffset()+1, w.segments[1:]
		if len(w.segments) == 0 {
			w.segments = [][]twinBatch{nil}
		}
	}
}

func (w *twin) deleteBefore(offset int64) {
	w.deleteWhile(offset, func([]twinBatch) bool { return true })
	w.start = offset
}

func (w *twin) truncate(offset int64) {
	for {
		active := &w.segments[len(w.segments)-1]
		if baseOffset := w.endOffset - countOffsets(*active); baseOffset > offset {
			w.segments, w.endOffset = w.segments[:len(w.segments)-1], baseOffset
			continue
		}
		for ; w.endOffset > offset; *active = (*active)[:len(*active)-1] {
			w.endOffset = (*active)[len(*active)-1].BaseOffset()
		}
		if w.endOffset < w.start {
			w.segments, w.endOffset = [][]twinBatch{nil}, w.start
		}
		return
	}
}

func countOffsets(batches []twinBatch) (count int64) {
	for _, b := range batches {
		count += int64(len(b.timestamps))
	}
	return count
}

func (w *twin) retain(nowMillis, limitOffset int64) {
	w.deleteWhile(limitOffset, func(s []twinBatch) bool { return w.sizeBytes()-sizeOf(s) >= w.options.RetentionBytes })
	w.deleteWhile(limitOffset, func(s []twinBatch) bool {
		for _, b := range s {
			if nowMillis-b.MaxTimestamp() <= w.options.RetentionAge.Milliseconds() {
				return false
			}
		}
		return true
	})
}

type model struct {
	t      *testing.T
	random *rand.Rand
	real   *fixture
	twin   twin
	clock  int64
}

func TestLogAgreesWithItsTwin(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			options := Options{
				SegmentBytes: []int64{20 << 10, 150 << 10, 400 << 10, 1 << 20}[seed%4], SegmentAge: 20 * time.Second,
				RetentionAge: 60 * time.Second, RetentionBytes: 1 << 20,
			}
			m := model{t, random, openFixture(t, t.TempDir(), options), twin{options: options, segments: [][]twinBatch{nil}}, 1e6}
			steps := []func(){m.add, m.add, m.add, m.add, m.add, m.add, m.read, m.read, m.read, m.lookUp, m.lookUp, m.upkeep}
			for range 400 {
				steps[random.IntN(len(steps))]()
				if x, w := m.real, &m.twin; x.StartOffset() != w.start || x.EndOffset() != w.endOffset || x.SizeBytes() != w.sizeBytes() {
					t.Fatalf("offsets %d-%d in %d bytes, want %d-%d in %d", x.StartOffset(), x.EndOffset(), x.SizeBytes(), w.start, w.endOffset, w.sizeBytes())
				}
			}
		})
	}
}

func (m *model) add() {
	valueBytes := []int{10, 10, 100, 100, 1000, 12_000}[m.random.IntN(6)]
	for range 1 + m.random.IntN(max(2, 40-valueBytes/30)) {
		timestamps := make([]int64, 1+m.random.IntN(4))
		m.clock += m.random.Int64N(40)
		for i := range timestamps {
			timestamps[i] = m.clock - m.random.Int64N(500)
		}
		b := newBatch(m.random.IntN(valueBytes), timestamps...)
		m.real.add(b)
		m.twin.add(twinBatch{b, timestamps})
	}
}

func (m *model) someOffset() int64 {
	if m.random.IntN(3) == 0 {
		return m.twin.endOffset - m.random.Int64N(20) + 1
	}
	return m.twin.start - 1 + m.random.Int64N(m.twin.endOffset-m.twin.start+3)
}

func (m *model) someLimit() int64 {
	if m.random.IntN(2) == 0 {
		return noLimit
	}
	return m.someOffset()
}

func (m *model) read() {
	for range 10 {
		q := Query{m.someOffset(), m.someLimit(), m.random.IntN(1 << m.random.IntN(20)), m.random.IntN(2) == 0, m.random.IntN(4) == 0}
		got, r, err := m.real.read(q)
		if q.Offset < m.twin.start || q.Offset > m.twin.endOffset {
			if !errors.Is(err, ErrOutOfRange) {
				m.t.Fatalf("%+v: got %v, want ErrOutOfRange", q, err)
			}
			continue
		}
		must(m.t, err)
		want, nextOffset, more := m.twin.read(q)
		if !bytes.Equal(got, want) || r.NextOffset != nextOffset || r.More != more {
			m.t.Fatalf("%+v: got %+v, want %d bytes, next offset %d, more %v", q, r, len(want), nextOffset, more)
		}
	}
}

func (m *model) lookUp() {
	timestamp, limit := m.clock+100-m.random.Int64N(1<<m.random.IntN(17)), m.someLimit()
	got, err := m.real.OffsetForTime(timestamp, limit)
	if want := m.twin.offsetForTime(timestamp, limit); err != nil || got != want {
		m.t.Fatalf("OffsetForTime(%d, %d) = %+v, %v; want %+v", timestamp, limit, got, err, want)
	}
	got, err = m.real.OffsetOfMaxTime(limit)
	if want := m.twin.offsetOfMaxTime(limit); err != nil || got != want {
		m.t.Fatalf("OffsetOfMaxTime(%d) = %+v, %v; want %+v", limit, got, err, want)
	}
}

func (m *model) upkeep() {
	switch m.random.IntN(9) {
	case 0, 1:
		m.real.checkpoint()
		must(m.t, m.real.KeepSpare(m.someOffset()))
		if m.real.NeedsCheckpoint() || m.real.SyncedOffset() != m.twin.endOffset {
			m.t.Fatalf("after a checkpoint, synced to %d of %d, and NeedsCheckpoint is %v", m.real.SyncedOffset(), m.twin.endOffset, m.real.NeedsCheckpoint())
		}
	case 2, 3:
		now, limit := m.clock+m.random.Int64N(70_000), m.someLimit()
		must(m.t, m.real.Retain(time.UnixMilli(now), limit))
		m.twin.retain(now, limit)
	case 4:
		m.real.checkpoint()
		m.reopen(m.real.dir)
		if m.real.state.replayed > 0 || m.real.state.nextOffset != m.twin.endOffset || m.real.lines.String() != "" {
			m.t.Fatalf("a clean start left state %+v and logged: %s", m.real.state, &m.real.lines)
		}
	case 5:
		m.reopen(m.real.crashCopy())
		m.real.wantLogged("level", false)
	case 6:
		dir := m.real.crashCopy()
		removeAll(m.t, dir, [][]string{{"*.sparse"}, {"checkpoint.*"}, {"*.sparse", "checkpoint.*"}}[m.random.IntN(3)]...)
		m.reopen(dir)
		m.real.checkpoint()
	case 7:
		offset := m.twin.start + m.random.Int64N(m.twin.endOffset-m.twin.start+1)
		must(m.t, m.real.DeleteBefore(offset))
		m.twin.deleteBefore(offset)
	case 8:
		offset := min(max(m.someOffset(), m.twin.start), m.twin.endOffset)
		must(m.t, m.real.tryTruncate(offset))
		m.twin.truncate(offset)
		m.checkState()
		m.add()
	}
}

func (m *model) reopen(dir string) {
	m.real.stop()
	if report, err := Verify(dir); err != nil || report.Damage != nil || report.TornTail != nil || report.SizeBytes != m.twin.sizeBytes() {
		m.t.Fatalf("Verify: %+v, %v", report, err)
	}
	m.real = openFixture(m.t, dir, m.twin.options)
	if m.random.IntN(2) == 0 {
		m.real.holdSealing()
	}
	m.checkState()
}

func (m *model) checkState() {
	// Only retention may have taken batches from between the snapshot and the replay.
	state := m.real.state
	if m.twin.start < m.twin.endOffset && state.nextOffset != m.twin.endOffset || state.skips > int(min(m.twin.start, 1)) {
		m.t.Fatalf("recovery left state %+v for offsets %d-%d", state, m.twin.start, m.twin.endOffset)
	}
}
