package cluster

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// reserveBytes is kept allocated past the end of the store, so that starting
	// and deleting topics still work on a full disk. bbolt copies a leaf of up
	// to four entries to change it, which is under 600 KiB; the rest is room
	// for thousands of starts and deletions.
	reserveBytes = 2 << 20
	// minFreeBytes is the free space below which the disk counts as full.
	minFreeBytes = 256 << 10

	retryInterval = 250 * time.Millisecond
)

// store is raft's log and its record of terms and votes, in one bbolt file.
type store struct {
	*raftboltdb.BoltStore
	file      *os.File // the same file, for reserving space
	snapshots *snapshotFile
	logger    *slog.Logger

	closing <-chan struct{}
	// abandoned is set once a term or vote has been dropped. No entry may be stored after that.
	abandoned atomic.Bool
	// failure is the error of the last write, until one succeeds. Raft keeps trying by standing for election.
	failure atomic.Pointer[error]
}

func openStore(path string, snapshots *snapshotFile, logger *slog.Logger, closing <-chan struct{}) (*store, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	s := &store{file: file, snapshots: snapshots, logger: logger, closing: closing}
	_ = s.topUpReserve(0) // on a full disk, the start lives on what is left of it
	// Without a timeout bbolt would wait for ever on another program's lock.
	options := &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistArrayType}
	s.BoltStore, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: options, MsgpackUseNewTimeFormat: true})
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return s, nil
}

// withDescriptor keeps the file open until use returns. Another broker's call
// can outlast Close, and a bare number might by then name another file.
func (s *store) withDescriptor(use func(fd int) error) error {
	raw, err := s.file.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

// topUpReserve allocates the file and the reserve past its end, with extraBytes to spare.
func (s *store) topUpReserve(extraBytes int) error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	for {
		err = s.withDescriptor(func(fd int) error {
			return unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, info.Size()+reserveBytes+int64(extraBytes))
		})
		if errors.Is(err, unix.EOPNOTSUPP) {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// requireRoom fails unless an entry can be stored with the reserve left whole
// and the disk is not full.
func (s *store) requireRoom(entryBytes int) error {
	if err := s.topUpReserve(entryBytes); err != nil {
		return err
	}
	var disk unix.Statfs_t
	if err := s.withDescriptor(func(fd int) error { return unix.Fstatfs(fd, &disk) }); err != nil {
		return err
	}
	// Some file systems report no size at all.
	if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < minFreeBytes {
		return unix.ENOSPC
	}
	return nil
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	if s.abandoned.Load() {
		return raft.ErrRaftShutdown
	}
	// Entries from before a snapshot that the leader sent may never have been
	// committed. They must go, or this broker could pass them on when it leads.
	if last, err := s.LastIndex(); err == nil && last != 0 && last+1 < entries[0].Index {
		if err := s.DeleteRange(0, last); err != nil {
			return s.note(err)
		}
	}
	return s.note(s.BoltStore.StoreLogs(entries))
}

// GetLog also knows the term of the snapshot's last entry. Raft looks for it in
// the log, and without it would refuse for ever to take the next entry a second time.
func (s *store) GetLog(index uint64, entry *raft.Log) error {
	err := s.BoltStore.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		if all, _ := s.snapshots.List(); len(all) > 0 && all[0].Index == index {
			*entry = raft.Log{Index: index, Term: all[0].Term, Type: raft.LogNoop}
			return nil
		}
	}
	return err
}

// failed returns the error of the last write.
func (s *store) failed() error {
	if failure := s.failure.Load(); failure != nil {
		return storageError(*failure)
	}
	return nil
}

func storageError(cause error) error {
	return errcode.New(errcode.KafkaStorageError, "metadata cannot be written: %v", cause)
}

// note records the outcome of a write and returns it.
func (s *store) note(err error) error {
	if err == nil {
		s.failure.Store(nil)
	} else if s.failure.Swap(&err) == nil {
		s.logger.Error("cannot write metadata; topics cannot be changed until this clears", "error", err)
	}
	return err
}

// Set skips a value that is already stored, as SetUint64 does. That saves four syncs at each start.
func (s *store) Set(key, value []byte) error {
	if old, err := s.Get(key); err != nil || !bytes.Equal(old, value) {
		s.insist(func() error { return s.BoltStore.Set(key, value) })
	}
	return nil
}

func (s *store) SetUint64(key []byte, value uint64) error {
	// A missing key reads as 0, here as in raft.
	if old, _ := s.GetUint64(key); old != value {
		s.insist(func() error { return s.BoltStore.SetUint64(key, value) })
	}
	return nil
}

// insist repeats write until it succeeds or the cluster closes, because raft
// panics when a term cannot be stored. Raft stands still meanwhile; the image
// is still served.
func (s *store) insist(write func() error) {
	for s.note(write()) != nil {
		select {
		case <-time.After(retryInterval):
		case <-s.closing:
			s.abandoned.Store(true)
			return
		}
	}
}

func (s *store) Close() error { return errors.Join(s.BoltStore.Close(), s.file.Close()) }
