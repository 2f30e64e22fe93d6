package zerocopy

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

type countedFile struct {
	file *os.File
	held int
}

func (f *countedFile) Fd() int  { return int(f.file.Fd()) }
func (f *countedFile) Release() { f.held-- }

func (f *countedFile) queue(q *Queue, position, size int) {
	f.held++
	q.AddFile(f, int64(position), size)
}

func newFile(t *testing.T, size int) (*countedFile, []byte) {
	t.Helper()
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(content)
	path := filepath.Join(t.TempDir(), "data")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return &countedFile{file: file}, content
}

func socketPair(t *testing.T) (sender, receiver int) {
	t.Helper()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = unix.Close(pair[0]), unix.Close(pair[1]) })
	return pair[0], pair[1]
}

func TestBytesAndRangesArriveInOrderThroughAFullSocket(t *testing.T) {
	file, content := newFile(t, 1<<20)
	sender, receiver := socketPair(t)
	random := rand.New(rand.NewPCG(1, 2))
	var q Queue
	var want, got []byte
	window := make([]byte, 100<<10)

	for step := 0; step < 600 || len(got) < len(want); step++ {
		if step < 600 {
			size := random.IntN(1 << random.IntN(19))
			position := random.IntN(len(content) - size)
			if random.IntN(2) == 0 {
				q.AddBytes(content[position : position+size])
			} else {
				file.queue(&q, position, size)
			}
			want = append(want, content[position:position+size]...)
		}
		before := q.PendingBytes()
		sent, err := q.Drain(sender, 1+random.IntN(200<<10))
		if err != nil || q.PendingBytes() != before-sent {
			t.Fatalf("sent %d of %d and has %d left: %v", sent, before, q.PendingBytes(), err)
		}
		if n, err := unix.Read(receiver, window[:1+random.IntN(len(window))]); err == nil {
			got = append(got, window[:n]...)
		}
	}
	if !bytes.Equal(got, want) {
		t.Error("the stream differs from what was queued")
	}
	if file.held != 0 || q.MemoryBytes() != 0 {
		t.Errorf("the empty queue holds %d ranges and %d bytes", file.held, q.MemoryBytes())
	}
}

func TestDiscardReleasesEverything(t *testing.T) {
	file, content := newFile(t, 1000)
	var q Queue
	q.AddBytes(content)
	file.queue(&q, 0, 500)
	file.queue(&q, 500, 500)
	q.Discard()
	if file.held != 0 || q.PendingBytes() != 0 || q.MemoryBytes() != 0 {
		t.Errorf("left %d ranges, %d pending bytes and %d bytes of memory", file.held, q.PendingBytes(), q.MemoryBytes())
	}
}

func TestARangePastTheEndOfItsFileIsAnError(t *testing.T) {
	file, _ := newFile(t, 100)
	sender, _ := socketPair(t)
	var q Queue
	file.queue(&q, 50, 100)
	if sent, err := q.Drain(sender, 1<<20); sent != 50 || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("sent %d bytes with error %v", sent, err)
	}
}

func TestAClosedPeerIsAnError(t *testing.T) {
	sender, receiver := socketPair(t)
	if err := unix.Shutdown(receiver, unix.SHUT_RDWR); err != nil {
		t.Fatal(err)
	}
	var q Queue
	q.AddBytes([]byte("answer"))
	if _, err := q.Drain(sender, 1<<20); !errors.Is(err, unix.EPIPE) {
		t.Errorf("error = %v", err)
	}
}
