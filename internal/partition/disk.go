package partition

import (
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Disk describes the data directory and the file system under it.
type Disk struct {
	Path                    string // absolute
	TotalBytes, UsableBytes int64
}

// Disk may block. It gives the path even with an error.
func (s *Store) Disk() (Disk, error) {
	path, err := filepath.Abs(s.dir.Path)
	if err != nil {
		return Disk{Path: s.dir.Path}, err
	}
	var info unix.Statfs_t
	err = unix.Statfs(path, &info)
	return Disk{Path: path, TotalBytes: int64(info.Blocks) * info.Frsize, UsableBytes: int64(info.Bavail) * info.Frsize}, err
}

// SizeBytes returns the size of all the batches in the partition's log.
func (p *Partition) SizeBytes() int64 {
	if log := p.log.Load(); log != nil {
		return log.SizeBytes()
	}
	return 0
}
