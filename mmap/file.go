// Package mmap is an append-only file that can be reserved, mapped, prefaulted and synced by range, and read
// without waiting for the device. A fault in the mapping becomes an error rather than a crash.
package mmap

import (
	"errors"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// File is an open file with at most one mapping. Its methods may run concurrently, except Map with Map and
// Close with anything.
type File struct {
	fd      int
	path    string
	mapping atomic.Pointer[[]byte]
	probing atomic.Int32 // one of the probe* constants
}

// Open opens path with the given os.O_* flags.
func Open(path string, flags int) (*File, error) {
	f := &File{path: path}
	err := f.call("open", func() (err error) {
		f.fd, err = unix.Open(path, flags|unix.O_CLOEXEC, 0o644)
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// call runs a system call until no signal interrupts it, and names the file in its error.
func (f *File) call(op string, systemCall func() error) error {
	for {
		err := systemCall()
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: op, Path: f.path, Err: err}
		}
	}
}

// Fd returns the descriptor, which is valid until Close.
func (f *File) Fd() int { return f.fd }

// Path returns the name that the file was opened by.
func (f *File) Path() string { return f.path }

// SizeBytes returns the file's length, reserved space included.
func (f *File) SizeBytes() (int64, error) {
	var stat unix.Stat_t
	err := f.call("stat", func() error { return unix.Fstat(f.fd, &stat) })
	return stat.Size, err
}

// ModifiedNanos returns when the file was last written, in Unix time, or 0 if that cannot be told.
func (f *File) ModifiedNanos() int64 {
	var stat unix.Stat_t
	_ = unix.Fstat(f.fd, &stat)
	return stat.Mtim.Nano()
}

// Reserve gives the range disk blocks and extends the file over it, so that writing there cannot run out of
// space. On a file system that cannot promise that, the error matches errors.ErrUnsupported.
func (f *File) Reserve(fromBytes, toBytes int64) error {
	return f.call("reserve space in", func() error { return unix.Fallocate(f.fd, 0, fromBytes, toBytes-fromBytes) })
}

// Truncate sets the file's length.
func (f *File) Truncate(sizeBytes int64) error {
	return f.call("truncate", func() error { return unix.Ftruncate(f.fd, sizeBytes) })
}

// Write writes all of src at a position, bypassing the mapping.
func (f *File) Write(src []byte, positionBytes int64) error {
	return f.transfer("write", len(src), func(done int) (int, error) {
		return unix.Pwrite(f.fd, src[done:], positionBytes+int64(done))
	})
}

// Read fills dst from a position, bypassing the mapping. If the file ends first, the error matches
// io.ErrUnexpectedEOF.
func (f *File) Read(dst []byte, positionBytes int64) error {
	return f.transfer("read", len(dst), func(done int) (int, error) {
		return unix.Pread(f.fd, dst[done:], positionBytes+int64(done))
	})
}

func (f *File) transfer(op string, sizeBytes int, move func(doneBytes int) (int, error)) error {
	doneBytes := 0
	return f.call(op, func() error {
		for doneBytes < sizeBytes {
			n, err := move(doneBytes)
			if err != nil {
				return err
			}
			if n == 0 {
				return io.ErrUnexpectedEOF
			}
			doneBytes += n
		}
		return nil
	})
}

// NextData returns the first position at or after the given one that is not known to be a hole or unwritten
// reserved space. It reports false if there is none.
func (f *File) NextData(positionBytes int64) (int64, bool) {
	next, err := unix.Seek(f.fd, positionBytes, unix.SEEK_DATA)
	if err != nil {
		return positionBytes, !errors.Is(err, unix.ENXIO)
	}
	return next, true
}

// DropCleanPages makes the next read from a position on come from the device, except for pages that are still to be written.
func (f *File) DropCleanPages(fromBytes int64) error {
	const folioBytes = 2 << 20 // the kernel keeps a run of pages that the range covers only in part
	return f.call("drop the pages of", func() error { return unix.Fadvise(f.fd, fromBytes&^(folioBytes-1), 0, unix.FADV_DONTNEED) })
}

// Sync makes the file's data and length durable.
func (f *File) Sync() error {
	return f.call("sync", func() error { return unix.Fdatasync(f.fd) })
}

// SyncRange makes a range durable, however it was written. In a mapped file it leaves other pages alone, so
// that prefaulted ones stay writable and their zeros are not written out.
func (f *File) SyncRange(fromBytes, toBytes int64) error {
	if toBytes > f.MappedBytes() {
		return f.Sync()
	}
	return f.call("sync", func() error { return unix.Msync(f.pages(fromBytes, toBytes), unix.MS_SYNC) })
}

// Close unmaps and closes the file.
func (f *File) Close() error {
	var unmapErr error
	if mapping := f.mapping.Swap(nil); mapping != nil {
		unmapErr = f.call("unmap", func() error { return unix.Munmap(*mapping) })
	}
	// Linux frees the descriptor even when close is interrupted, so it must not be retried.
	if err := unix.Close(f.fd); err != nil {
		return &os.PathError{Op: "close", Path: f.path, Err: err}
	}
	return unmapErr
}
