package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// LockPartition keeps brokers out of the data directory that holds a partition's directory, for a tool that
// changes its files. It refuses a user other than their owner, whose new files the broker could not write.
func LockPartition(path string) (unlock func(), err error) {
	var info unix.Stat_t
	if err := unix.Stat(path, &info); err != nil {
		return nil, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	if int(info.Uid) != os.Geteuid() {
		return nil, fmt.Errorf("%s belongs to another user; run the command with: sudo -u '#%d'", path, info.Uid)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	lock, err := os.Open(filepath.Join(filepath.Dir(absolute), lockName))
	if errors.Is(err, fs.ErrNotExist) { // a copy, outside any data directory
		return func() {}, nil
	}
	if err != nil {
		return nil, err
	}
	d := &Dir{lock: lock}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = lock.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("%s is in use by a broker; stop it first", path)
		}
		return nil, &fs.PathError{Op: "lock", Path: lock.Name(), Err: err}
	}
	return func() { _ = d.Close() }, nil
}
