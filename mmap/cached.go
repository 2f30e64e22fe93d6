package mmap

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// How a file's system tells whether a read would wait. It is learnt from the first refusal.
const (
	probeByNoWait int32 = iota // preadv2 honours RWF_NOWAIT
	probeNeedless              // a memory file system: reads never wait
	probeUnable                // no way to know: every read may wait
)

// probeStrideBytes spaces the probes that stand in for cachestat. It is half the kernel's default readahead,
// the unit in which a log's pages arrive and age.
const probeStrideBytes = 64 << 10

// ReadCached fills dst, which must not be empty, from a position if that needs no wait for the device, and
// reports whether it did. Errors count as a wait: Read will name them.
func (f *File) ReadCached(dst []byte, positionBytes int64) bool {
	switch f.probing.Load() {
	case probeNeedless:
		return f.Read(dst, positionBytes) == nil
	case probeUnable:
		return false
	}
	vector := unix.Iovec{Base: &dst[0]}
	vector.SetLen(len(dst))
	// unix.Preadv2 would make dst escape to the heap.
	n, _, errno := unix.Syscall6(unix.SYS_PREADV2, uintptr(f.fd), uintptr(unsafe.Pointer(&vector)), 1,
		uintptr(positionBytes), 0, unix.RWF_NOWAIT)
	if errno != unix.EOPNOTSUPP && errno != unix.ENOSYS {
		return errno == 0 && int(n) == len(dst)
	}
	f.probing.Store(f.probeWithoutNoWait())
	return f.ReadCached(dst, positionBytes)
}

func (f *File) probeWithoutNoWait() int32 {
	var stat unix.Statfs_t
	if unix.Fstatfs(f.fd, &stat) == nil && (stat.Type == unix.TMPFS_MAGIC || stat.Type == unix.RAMFS_MAGIC) {
		return probeNeedless
	}
	return probeUnable
}

// Cached reports whether a range, which must not be empty, can be read or sent without waiting for the device.
func (f *File) Cached(fromBytes, toBytes int64) bool {
	if f.probing.Load() == probeNeedless {
		return true
	}
	// cachestat counts pages that are still being read in, and the last page is the last to arrive.
	if !f.byteCached(toBytes - 1) {
		return false
	}
	pageCount := (toBytes-1)/pageBytes - fromBytes/pageBytes + 1
	if pageCount == 1 {
		return true
	}
	var stat unix.Cachestat_t
	err := unix.Cachestat(uint(f.fd), &unix.CachestatRange{Off: uint64(fromBytes), Len: uint64(toBytes - fromBytes)}, &stat, 0)
	// A count of none contradicts the probe: a stacked file system such as overlayfs keeps its pages elsewhere.
	if err == nil && stat.Cache > 0 {
		return int64(stat.Cache) >= pageCount
	}
	return f.probesCached(fromBytes, toBytes)
}

func (f *File) probesCached(fromBytes, toBytes int64) bool {
	for position := fromBytes; position < toBytes; position += probeStrideBytes {
		if !f.byteCached(position) {
			return false
		}
	}
	return true
}

func (f *File) byteCached(positionBytes int64) bool {
	var probe [1]byte
	return f.ReadCached(probe[:], positionBytes)
}
