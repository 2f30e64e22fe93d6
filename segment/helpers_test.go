package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

const noLimit = math.MaxInt64

func keepAll(segmentBytes int64) Options {
	return Options{SegmentBytes: segmentBytes, RetentionAge: -1, RetentionBytes: -1}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits for background work.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	poll := time.NewTicker(time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(time.Minute); !done(); <-poll.C {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// newBatch has a record of valueBytes for each timestamp.
func newBatch(valueBytes int, timestamps ...int64) batch.Batch {
	var builder batch.Builder
	for _, timestamp := range timestamps {
		builder.Add(&batch.Record{Timestamp: timestamp, Value: bytes.Repeat([]byte{byte(timestamp) | 1}, valueBytes)})
	}
	return builder.Finish(batch.Options{})
}

// counter is a State that knows which offset it must be given next.
type counter struct {
	nextOffset int64
	replayed   int
	skips      int
}

func (c *counter) Restore(snapshot []byte) error {
	if len(snapshot) != 8 {
		return errors.New("not a counter")
	}
	c.nextOffset = int64(binary.BigEndian.Uint64(snapshot))
	return nil
}

func (c *counter) Replay(b batch.Batch) {
	if b.BaseOffset() != c.nextOffset {
		c.skips++
	}
	c.nextOffset = b.LastOffset() + 1
	c.replayed++
}

type logLines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (w *logLines) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.Write(p)
}

func (w *logLines) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.String()
}

// A fixture is one log in a store of its own.
type fixture struct {
	*Log
	t       testing.TB
	store   *Store
	dir     string
	options Options
	state   counter
	lines   logLines
}

func newFixture(t testing.TB, dir string, options Options) *fixture {
	x := &fixture{t: t, dir: dir, options: options}
	x.store = NewStore(slog.New(slog.NewTextHandler(&x.lines, nil)))
	t.Cleanup(x.stop)
	return x
}

func openFixture(t testing.TB, dir string, options Options) *fixture {
	t.Helper()
	x := newFixture(t, dir, options)
	must(t, x.open())
	return x
}

func (x *fixture) open() (err error) {
	x.state = counter{}
	x.Log, err = x.store.Open(x.dir, x.options, &x.state)
	return err
}

func (x *fixture) stop() {
	if x.Log != nil {
		must(x.t, x.Close())
	}
	x.store.Close()
}

func (x *fixture) tryAdd(b batch.Batch) error {
	b.Stamp(x.EndOffset(), 7)
	return x.appendMakingRoom(b)
}

func (x *fixture) appendMakingRoom(b batch.Batch) error {
	for {
		err := x.Append(b)
		if !errors.Is(err, ErrWouldBlock) {
			return err
		}
		if err := x.MakeRoom(b); err != nil {
			return err
		}
	}
}

func (x *fixture) add(b batch.Batch) {
	if err := x.tryAdd(b); err != nil {
		x.t.Helper()
		x.t.Fatal(err)
	}
}

// fill appends one-record batches that all have the returned size.
func (x *fixture) fill(count, valueBytes int) (batchBytes int64) {
	for range count {
		b := newBatch(valueBytes, 1000+x.EndOffset())
		x.add(b)
		batchBytes = int64(len(b))
	}
	return batchBytes
}

func (x *fixture) tryCheckpoint() error {
	return x.Checkpoint(x.Mark(), binary.BigEndian.AppendUint64(nil, uint64(x.EndOffset())))
}

func (x *fixture) checkpoint() {
	x.t.Helper()
	must(x.t, x.tryCheckpoint())
}

// crashCopy returns a copy of the directory as a killed process would leave it.
func (x *fixture) crashCopy() string {
	x.upkeepMu.Lock()
	defer x.upkeepMu.Unlock()
	x.roomMu.Lock()
	defer x.roomMu.Unlock()
	return copyDir(x.t, x.dir)
}

func copyDir(t testing.TB, from string) string {
	to := t.TempDir()
	must(t, os.CopyFS(to, os.DirFS(from)))
	return to
}

// holdSealing keeps rolled segments unsealed until the next checkpoint.
func (x *fixture) holdSealing() { x.sealQueued.Store(true) }

// read follows a query as the broker does, and returns its bytes.
func (x *fixture) read(q Query) ([]byte, Range, error) {
	r, err := x.Read(q)
	if errors.Is(err, ErrWouldBlock) {
		q.MayBlock = true
		r, err = x.Read(q)
	}
	if r.File == nil {
		return nil, r, err
	}
	defer r.File.Release()
	data := make([]byte, r.SizeBytes)
	return data, r, r.CopyTo(data)
}

func (x *fixture) readAll() []byte {
	x.t.Helper()
	var all []byte
	for offset := x.StartOffset(); offset < x.EndOffset(); {
		data, r, err := x.read(Query{Offset: offset, LimitOffset: noLimit, MaxBytes: 1 << 20, AtLeastOne: true})
		must(x.t, err)
		all, offset = append(all, data...), r.NextOffset
	}
	return all
}

// driveUntilMapped appends quickly until the worker has prefaulted at least aheadBytes.
func (x *fixture) driveUntilMapped(aheadBytes int64) {
	b := newBatch(1000, 1)
	eventually(x.t, "the log is mapped", func() bool {
		for range 100 {
			x.add(b)
		}
		s := x.view.Load().active()
		return s.file.Load().prefaulted(s.sizeBytes(), s.sizeBytes()+aheadBytes)
	})
}

func (x *fixture) wantEnd(endOffset int64) {
	x.t.Helper()
	if x.EndOffset() != endOffset {
		x.t.Fatalf("the log ends at %d, want %d; logged: %s", x.EndOffset(), endOffset, &x.lines)
	}
}

func (x *fixture) wantLogged(text string, want bool) {
	x.t.Helper()
	if strings.Contains(x.lines.String(), text) != want {
		x.t.Fatalf("logged %q: want %v in: %s", text, want, &x.lines)
	}
}

func logPath(dir string, baseOffset int64) string { return newSegment(dir, baseOffset).path(logSuffix) }

func indexPath(dir string, baseOffset int64) string {
	return newSegment(dir, baseOffset).path(indexSuffix)
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func overwrite(t testing.TB, path string, positionBytes int64, data []byte) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt(data, positionBytes)
	must(t, errors.Join(err, file.Close()))
}

func flipBit(t testing.TB, path string, positionBytes int64) {
	t.Helper()
	overwrite(t, path, positionBytes, []byte{readFile(t, path)[positionBytes] ^ 4})
}

func glob(t testing.TB, dir, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	return paths
}

func removeAll(t testing.TB, dir string, patterns ...string) {
	for _, pattern := range patterns {
		for _, path := range glob(t, dir, pattern) {
			must(t, os.Remove(path))
		}
	}
}

func wantDamage(t testing.TB, err error, path string, positionBytes int64) {
	t.Helper()
	if damage := asDamage(err); damage == nil || damage.File != path || damage.PositionBytes != positionBytes {
		t.Fatalf("got %v, want damage in %s at byte %d", err, path, positionBytes)
	}
}
