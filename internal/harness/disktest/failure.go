package disktest

import (
	"errors"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Fail makes every read and write of the device end in EIO, until the next CutPower.
func (d *Device) Fail() {
	d.tb.Helper()
	d.limit(blockBytes)
}

// limit makes the loop device end at a position, behind the file system's back.
func (d *Device) limit(sizeBytes int64) {
	d.tb.Helper()
	d.must("shorten the loop device", withFile(filepath.Join("/dev", filepath.Base(d.sysfsDir())), os.O_RDONLY, func(loop *os.File) error {
		status, err := unix.IoctlLoopGetStatus64(int(loop.Fd()))
		if err != nil {
			return err
		}
		status.Sizelimit = uint64(sizeBytes)
		return unix.IoctlLoopSetStatus64(int(loop.Fd()), status)
	}))
}

// Doom returns two functions. The file that grow extends gets blocks that nothing else will get, and after
// spoil, reads and writes of just those end in EIO, as on a disk with bad sectors. After heal they work again.
// Nothing else may take blocks while grow runs.
func (d *Device) Doom(grow func()) (spoil, heal func()) {
	d.tb.Helper()
	info, err := os.Stat(d.image)
	d.must("measure the image", err)
	doomedFrom := info.Size() * 3 / 4

	// Fill cannot take the blocks that ext4 keeps back, or that the journal has yet to free.
	d.must("keep no blocks back", os.WriteFile(filepath.Join("/sys/fs/ext4", filepath.Base(d.sysfsDir()), "reserved_clusters"), []byte("0"), 0o600))
	d.commitJournal()

	// All blocks are taken, the doomed ones are freed for grow, and then what it left is taken instead of the rest.
	release := Fill(d.tb, d.Dir)
	ballast, _ := filepath.Glob(filepath.Join(d.mountPoint, "ballast*"))
	d.must("free the last blocks", withFile(ballast[0], os.O_WRONLY, func(file *os.File) error { return freeFrom(file, doomedFrom) }))
	d.commitJournal()
	grow()
	Fill(d.tb, d.Dir)
	release()
	d.commitJournal()
	return func() { d.limit(doomedFrom) }, func() { d.limit(0) }
}

// freeFrom punches out the blocks of a file that lie beyond a position on the device.
func freeFrom(file *os.File, deviceBytes int64) error {
	const fiemapRequest = 0xc020660b
	var found struct { // struct fiemap
		start, length          uint64
		flags, mapped, room, _ uint32
		extents                [256]struct {
			logical, physical, length int64
			_                         [32]byte
		}
	}
	found.length, found.room = 1<<62, uint32(len(found.extents))
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), fiemapRequest, uintptr(unsafe.Pointer(&found))); errno != 0 {
		return errno
	}
	var err error
	for _, e := range found.extents[:found.mapped] {
		if kept := max(deviceBytes-e.physical, 0); kept < e.length {
			err = errors.Join(err, unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, e.logical+kept, e.length-kept))
		}
	}
	return err
}
