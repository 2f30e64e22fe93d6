package segment

import (
	"errors"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/codec/batch"
)

const (
	minCachedFiles      = 16
	maxCachedFiles      = 1024
	maxCachedIndexBytes = 32 << 20 // 64 full segments of small batches
	cacheIdleTicks      = 30
)

// cache bounds the sealed segments that are open. Readers reach a file through its segment and take no lock.
type cache struct {
	maxFiles int

	mu         sync.Mutex
	files      map[*segment]*File
	indexBytes int64
}

// cacheFileLimit leaves seven eighths of the descriptors to connections and active segments.
func cacheFileLimit() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return minCachedFiles
	}
	return int(min(max(limit.Cur/8, minCachedFiles), maxCachedFiles))
}

// add takes over the segment's reference to f, closing the least recently used files to make room.
func (c *cache) add(s *segment, f *File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.indexBytes += f.index.count.Load() * indexEntryBytes
	for len(c.files) > 0 && (len(c.files) >= c.maxFiles || c.indexBytes > maxCachedIndexBytes) {
		c.detach(c.leastRecentlyUsed()).Release()
	}
	f.markUsed()
	c.files[s] = f
	s.file.Store(f)
}

func (c *cache) leastRecentlyUsed() (oldest *segment) {
	var oldestTick int64
	for s, f := range c.files {
		if tick := f.usedTick.Load(); oldest == nil || tick < oldestTick {
			oldest, oldestTick = s, tick
		}
	}
	return oldest
}

// detach takes a segment's file, if it has one, from it and from the cache. It needs mu.
func (c *cache) detach(s *segment) *File {
	if f := c.files[s]; f != nil {
		c.indexBytes -= f.index.count.Load() * indexEntryBytes
		delete(c.files, s)
	}
	return s.file.Swap(nil)
}

func (c *cache) closeUnusedSince(tick int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for s, f := range c.files {
		if f.usedTick.Load() < tick {
			c.detach(s).Release()
		}
	}
}

// retire closes a segment for good. Readers that come too late get the reason.
func (s *Store) retire(seg *segment, reason error) {
	seg.openMu.Lock()
	seg.openErr = reason
	seg.openMu.Unlock()
	s.cache.mu.Lock()
	f := s.cache.detach(seg)
	s.cache.mu.Unlock()
	if f != nil {
		f.releaseAndWait()
	}
}

// acquire returns a segment's file with a reference taken, opening it if that is allowed.
func (s *Store) acquire(seg *segment, mayBlock bool) (*File, error) {
	if f := seg.acquire(); f != nil {
		f.markUsed()
		return f, nil
	}
	if !mayBlock {
		return nil, ErrWouldBlock
	}
	seg.openMu.Lock()
	defer seg.openMu.Unlock()
	if seg.openErr != nil {
		return nil, seg.openErr
	}
	if f := seg.acquire(); f != nil {
		return f, nil
	}
	f, err := s.openSealed(seg)
	if err != nil {
		if asDamage(err) != nil {
			seg.openErr = err // finding it again could cost a scan for every fetch
		}
		return nil, err
	}
	f.acquire()
	s.cache.add(seg, f)
	return f, nil
}

func (s *Store) openSealed(seg *segment) (*File, error) {
	f, err := s.openFile(seg, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, seg.damagedAt(0, "the file is missing")
	}
	if err != nil {
		return nil, err
	}
	if err := s.loadSealedIndex(seg, f); err != nil {
		f.releaseAndWait()
		return nil, err
	}
	return f, nil
}

// loadSealedIndex reads a sealed segment's index, and rebuilds from the log whatever part of it is bad.
func (s *Store) loadSealedIndex(seg *segment, f *File) error {
	entries, err := seg.readIndex(seg.loadEnd())
	if err != nil {
		return err
	}
	f.index.adopt(entries)
	if len(entries) == seg.seal.entryCount {
		return nil
	}
	s.logger.Warn("rebuilding a missing or damaged index", "file", seg.path(indexSuffix))
	last := f.index.floor(seg.loadEnd())
	maxTimestamp := last.maxTimestamp
	_, err = seg.scan(f.data, last.at, seg.loadEnd(), func(at boundary, b batch.Batch) error {
		f.index.note(indexEntry{at, maxTimestamp})
		maxTimestamp = max(maxTimestamp, largestTimestamp(b))
		return nil
	})
	if err != nil {
		return err
	}
	if err := seg.writeSealedIndex(f.index.entries(), seg.seal.nextBaseOffset); err != nil {
		s.logger.Warn("cannot store a rebuilt index", "error", err)
	}
	return nil
}
