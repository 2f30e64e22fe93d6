package host

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestCPUTimeIsTheWholeProcess(t *testing.T) {
	before, _ := readClock(unix.CLOCK_PROCESS_CPUTIME_ID)
	got, err := CPUTime(os.Getpid())
	after, _ := readClock(unix.CLOCK_PROCESS_CPUTIME_ID)
	if err != nil || got < before || got > after {
		t.Errorf("got %v and error %v, want between %v and %v", got, err, before, after)
	}
}

func TestThreadCPUTimeSelectsByName(t *testing.T) {
	all, allErr := ThreadCPUTime(os.Getpid(), "")
	none, noneErr := ThreadCPUTime(os.Getpid(), "no such thread")
	if allErr != nil || noneErr != nil || all <= 0 || none != 0 {
		t.Errorf("all threads: %v, %v; none: %v, %v", all, allErr, none, noneErr)
	}
}

func TestResidentBytesCountsTouchedMemory(t *testing.T) {
	const sizeBytes = 64 << 20
	memory, err := unix.Mmap(-1, 0, sizeBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|unix.MAP_POPULATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(memory) }()
	if got, err := ResidentBytes(os.Getpid()); err != nil || got < sizeBytes || got > 8*sizeBytes {
		t.Errorf("got %d bytes and error %v with %d mapped", got, err, sizeBytes)
	}
}

func TestTrees(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "sub"), 0o750); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a", "sub/b"} {
		if err := os.WriteFile(filepath.Join(dir, name), make([]byte, 5000), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := TreeBytes(dir); err != nil || got != 10_000 {
		t.Errorf("TreeBytes = %d, %v", got, err)
	}
	if spent, err := WriteBack(dir); err != nil || spent <= 0 {
		t.Errorf("WriteBack = %v, %v", spent, err)
	}
	if _, err := WriteBack(filepath.Join(dir, "missing")); err == nil {
		t.Error("a missing directory was written back at no cost")
	}
	if kind, err := Filesystem("/proc/self"); err != nil || kind != "proc" {
		t.Errorf("Filesystem = %q, %v", kind, err)
	}
}
