package segment

import (
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
)

// Sync makes everything appended before the call durable and returns the offset that it reached. After a failure
// the kernel may have dropped the pages, so the log refuses every later write and sync.
func (l *Log) Sync() (syncedOffset int64, err error) {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	err = l.syncAll()
	return l.syncedOffset.Load(), err
}

// SyncFailed reports whether a sync has ever failed.
func (l *Log) SyncFailed() bool { return l.syncErr.Load() != nil }

func (l *Log) syncAll() error {
	if err := l.usable(); err != nil {
		return err
	}
	v := l.view.Load()
	endOffset := v.endOffset()
	for _, s := range v.unsealed() {
		if err := l.syncSegment(s); err != nil {
			return err
		}
	}
	if err := l.syncDirIf(&l.dirUnsynced, l.dir); err != nil {
		return err
	}
	if l.parentUnsynced.Load() {
		if err := l.syncDirIf(&l.parentUnsynced, filepath.Dir(filepath.Clean(l.dir))); err != nil {
			return err
		}
	}
	l.syncedOffset.Store(endOffset)
	return nil
}

// unsealed returns the segments that are not sealed. They are the last ones, as sealing goes in order.
func (v *view) unsealed() []*segment {
	first := len(v.segments)
	for first > 0 && !v.segments[first-1].sealed.Load() {
		first--
	}
	return v.segments[first:]
}

func (l *Log) syncSegment(s *segment) error {
	endBytes := s.sizeBytes()
	if endBytes == s.syncedBytes {
		return nil
	}
	f := s.file.Load() // a segment is neither sealed nor deleted before it is synced, so its file is open
	if err := l.store.disk.sync(f.data, s.syncedBytes, endBytes); err != nil {
		return l.failSync(err)
	}
	s.syncedBytes = endBytes
	// The sync write-protected the page that the writer is in. Take that fault here rather than on a reactor.
	if nowBytes := s.sizeBytes(); nowBytes > endBytes && f.prefaulted(nowBytes, nowBytes+1) {
		_ = f.data.Prefault(nowBytes, nowBytes+1)
	}
	return nil
}

func (l *Log) syncDirIf(unsynced *atomic.Bool, path string) error {
	if !unsynced.Swap(false) {
		return nil
	}
	err := l.syncDir(path)
	if err != nil {
		unsynced.Store(true)
	}
	return err
}

// syncDir makes a directory's entries durable. Failing to open it, for want of descriptors say, loses nothing and
// is not a failed sync.
func (l *Log) syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(l.failSync(dir.Sync()), dir.Close())
}

// failSync remembers the first sync error and passes err on.
func (l *Log) failSync(err error) error {
	if err != nil {
		failure := err
		l.syncErr.CompareAndSwap(nil, &failure)
	}
	return err
}

// sealRolled seals every rolled segment, oldest first. It needs upkeepMu.
func (l *Log) sealRolled() error {
	unsealed := l.view.Load().unsealed()
	if len(unsealed) < 2 {
		return nil
	}
	if _, err := l.Sync(); err != nil {
		return err
	}
	// Trimming frees space, so it must not wait behind an index that a full disk refuses.
	rolled := unsealed[:len(unsealed)-1]
	for _, s := range rolled {
		f := s.file.Load()
		f.warmBytes.Store(maxSpan)
		f.dropWindow()
		if err := s.trim(); err != nil {
			return err
		}
	}
	for i, s := range rolled {
		if err := l.seal(s, unsealed[i+1].baseOffset); err != nil {
			return err
		}
	}
	return nil
}

// seal finishes a trimmed segment whose successor's directory entry is durable, and hands its file to the cache.
func (l *Log) seal(s *segment, nextBaseOffset int64) error {
	f := s.file.Load()
	if err := l.failSync(f.data.Sync()); err != nil { // the footer vouches for the length too
		return err
	}
	entries := f.index.entries()
	if err := s.writeSealedIndex(entries, nextBaseOffset); err != nil {
		return err
	}
	f.trust.modifiedNanos.Store(f.data.ModifiedNanos())
	s.markSealed(footer{s.loadEnd(), s.maxTimestamp.Load(), nextBaseOffset, len(entries)})
	l.store.cache.add(s, f)
	return nil
}
