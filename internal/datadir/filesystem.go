package datadir

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// FileSystemSync returns a function that makes everything on the directory's file system durable. It is nil unless that
// is one that is known to do so: FUSE, for one, may only hand the data on.
func (d *Dir) FileSystemSync() func() error {
	var info unix.Statfs_t
	if unix.Statfs(d.Path, &info) != nil {
		return nil
	}
	switch info.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return d.syncFileSystem
	default:
		return nil
	}
}

func (d *Dir) syncFileSystem() error {
	dir, err := os.Open(d.Path)
	if err != nil {
		return err
	}
	// Without a journal, ext4 writes the last of its metadata after syncfs has flushed the disk's cache.
	return errors.Join(os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd()))), dir.Sync(), dir.Close())
}
