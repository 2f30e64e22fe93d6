package mmap

import (
	"errors"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// ErrFault reports that the kernel could not back a mapped page.
var ErrFault = errors.New("memory fault: the file was truncated, or its device is full or failing")

var pageBytes = int64(os.Getpagesize())

// Map maps the first sizeBytes of the file, which may be far more than it holds yet. Call it at most once.
func (f *File) Map(sizeBytes int64) error {
	return f.call("map", func() error {
		mapping, err := unix.Mmap(f.fd, 0, int(sizeBytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err == nil {
			f.mapping.Store(&mapping)
		}
		return err
	})
}

// MappedBytes returns the length of the mapping, or 0 before Map. The ranges given to Prefault, Unfault and
// Access must lie within it.
func (f *File) MappedBytes() int64 {
	if mapping := f.mapping.Load(); mapping != nil {
		return int64(len(*mapping))
	}
	return 0
}

// pages returns a range of the mapping, widened to start on a page.
func (f *File) pages(fromBytes, toBytes int64) []byte {
	return (*f.mapping.Load())[fromBytes&^(pageBytes-1) : toBytes]
}

// UseHugePages chooses between huge and single pages for what is faulted in from now on. Huge pages are cheaper
// to fault, but a sync writes a whole one for a single changed byte. It is advice, which a kernel may ignore.
func (f *File) UseHugePages(huge bool) {
	mapping := *f.mapping.Load()
	size := unix.MADV_NOHUGEPAGE
	if huge {
		size = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(mapping, size)
	_ = unix.Madvise(mapping, unix.MADV_RANDOM) // readahead would build large pages of its own
}

// Prefault makes a reserved range present and writable without changing it, so that stores there do not fault.
func (f *File) Prefault(fromBytes, toBytes int64) error {
	return f.call("prefault", func() error { return unix.Madvise(f.pages(fromBytes, toBytes), unix.MADV_POPULATE_WRITE) })
}

// Unfault drops a range from the process's page tables. Its bytes stay in the page cache.
func (f *File) Unfault(fromBytes, toBytes int64) error {
	return f.call("unfault", func() error { return unix.Madvise(f.pages(fromBytes, toBytes), unix.MADV_DONTNEED) })
}

// Access lends a range of the mapping to use, which may read and write it. A fault ends use early with ErrFault.
func (f *File) Access(fromBytes, toBytes int64, use func(mapped []byte)) (err error) {
	previous := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(previous)
		cause := recover()
		if cause == nil {
			return
		}
		if _, isFault := cause.(interface{ Addr() uintptr }); !isFault {
			panic(cause)
		}
		err = &os.PathError{Op: "access the mapping of", Path: f.path, Err: ErrFault}
	}()
	use((*f.mapping.Load())[fromBytes:toBytes:toBytes])
	return nil
}
