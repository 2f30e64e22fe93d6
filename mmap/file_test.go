package mmap

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

const testBytes = 1 << 20

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func reserved(t *testing.T) *File {
	f, err := Open(filepath.Join(t.TempDir(), "data"), os.O_RDWR|os.O_CREATE)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	must(t, f.Reserve(0, testBytes))
	return f
}

func TestMappingAndDescriptorSeeTheSameBytes(t *testing.T) {
	f := reserved(t)
	must(t, f.Map(1<<30))
	must(t, f.Write([]byte("written "), 5000))
	must(t, f.Prefault(5000, testBytes))
	must(t, f.Access(5008, 5014, func(mapped []byte) { copy(mapped, "mapped") }))
	must(t, f.Unfault(0, testBytes))
	must(t, f.SyncRange(5000, 5014))
	got := make([]byte, 14)
	must(t, f.Read(got, 5000))
	if string(got) != "written mapped" {
		t.Fatalf("read %q", got)
	}
	if err := f.Read(got, testBytes-1); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("reading past the end: %v", err)
	}
}

func TestPrefaultSparesTheWriterItsFaults(t *testing.T) {
	f := reserved(t)
	must(t, f.Map(testBytes))
	f.UseHugePages(false)
	must(t, f.Prefault(0, testBytes))
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.Rusage
	must(t, unix.Getrusage(unix.RUSAGE_THREAD, &before))
	must(t, f.Access(0, testBytes, func(mapped []byte) { clear(mapped) }))
	must(t, unix.Getrusage(unix.RUSAGE_THREAD, &after))
	if faults := after.Minflt + after.Majflt - before.Minflt - before.Majflt; faults > testBytes/pageBytes/2 {
		t.Fatalf("%d faults in %d pages", faults, testBytes/pageBytes)
	}
}

func TestFaultBecomesAnError(t *testing.T) {
	f := reserved(t)
	must(t, f.Map(testBytes))
	must(t, f.Truncate(0))
	if err := f.Access(0, 10, func(mapped []byte) { mapped[0] = 1 }); !errors.Is(err, ErrFault) {
		t.Fatalf("storing past the end: %v", err)
	}
	if f.Prefault(0, 10) == nil {
		t.Fatal("prefaulted past the end")
	}
	defer func() {
		if recover() != "a bug" {
			t.Error("another panic was taken for a fault")
		}
	}()
	_ = f.Access(0, 10, func([]byte) { panic("a bug") })
}

func TestCachedNoticesAColdMiddle(t *testing.T) {
	f := reserved(t)
	var fileSystem unix.Statfs_t
	must(t, unix.Fstatfs(f.Fd(), &fileSystem))
	if fileSystem.Type != unix.EXT4_SUPER_MAGIC && fileSystem.Type != unix.XFS_SUPER_MAGIC {
		t.Skip("dropping a file's pages needs ext4 or XFS under the temporary directory")
	}
	for position := int64(0); position < testBytes; position += pageBytes {
		must(t, f.Write(bytes.Repeat([]byte{1}, int(pageBytes)), position))
	}
	must(t, f.Sync())
	if !f.Cached(0, testBytes) || !f.probesCached(0, testBytes) {
		t.Fatal("fresh pages count as cold")
	}
	must(t, unix.Fadvise(f.Fd(), testBytes/4, testBytes/2, unix.FADV_DONTNEED))
	if f.Cached(0, testBytes) {
		t.Fatal("dropped pages count as cached")
	}
}
