package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// WriteBack syncs the data of every file under dir and returns the CPU time that took. The kernel does that work in
// the thread that asks, so this is the cost that the files' writer left behind.
func WriteBack(dir string) (time.Duration, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var total time.Duration
	err := eachFile(dir, func(path string, _ fs.DirEntry) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		before, beforeErr := readClock(unix.CLOCK_THREAD_CPUTIME_ID)
		syncErr := unix.Fdatasync(int(file.Fd()))
		after, afterErr := readClock(unix.CLOCK_THREAD_CPUTIME_ID)
		total += after - before
		return errors.Join(beforeErr, syncErr, afterErr)
	})
	return total, err
}

// Evict drops the clean pages of every file under dir from the page cache, unless they are mapped.
func Evict(dir string) error {
	return eachFile(dir, func(path string, _ fs.DirEntry) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
	})
}

// TreeBytes sums the sizes of the files under dir.
func TreeBytes(dir string) (int64, error) {
	var total int64
	err := eachFile(dir, func(_ string, entry fs.DirEntry) error {
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	return total, err
}

// eachFile skips what vanishes during the walk, because the tree belongs to a running server.
func eachFile(dir string, visit func(path string, entry fs.DirEntry) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = visit(path, entry)
		}
		if path != dir && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// SyncFilesystem finishes the writes and deletions pending on the filesystem that holds dir.
func SyncFilesystem(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Syncfs(int(file.Fd()))
}
