package disktest

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	blockBytes = 4096

	// FS_IOC_SHUTDOWN with this flag stops a file system where it stands: neither data nor the journal is written.
	shutdownRequest    = 0x8004587d
	shutdownNoLogFlush = 2
)

// Device is an ext4 file system on a loop device that can lose its power or fail.
type Device struct {
	// Dir is a directory on it, empty at first.
	Dir string

	tb                testing.TB
	image, mountPoint string
}

// NewDevice mounts an image of sizeBytes until the test ends. It skips the test as Mount does.
func NewDevice(tb testing.TB, sizeBytes int64) *Device {
	tb.Helper()
	scratch := tb.TempDir()
	d := &Device{tb: tb, image: filepath.Join(scratch, "image"), mountPoint: filepath.Join(scratch, "mount")}
	d.Dir = filepath.Join(d.mountPoint, "data")
	// The images are in memory, so that copying them keeps no other test waiting for the disk.
	err := unix.Mount("tmpfs", scratch, "tmpfs", 0, fmt.Sprint("size=", 3*sizeBytes))
	if err == nil {
		tb.Cleanup(func() { d.must("unmount", unix.Unmount(scratch, unix.MNT_DETACH)) })
		err = mountImage(tb.Context(), d.image, d.mountPoint, sizeBytes)
	}
	if err != nil && os.Getenv(requireRootVariable) == "" {
		tb.Skipf("needs root, mkfs.ext4 and loop devices to mount a small file system: %v", err)
	}
	d.must("mount a file system, as "+requireRootVariable+" demands", err)
	d.must("make a directory", os.Mkdir(d.Dir, 0o750))
	d.commitJournal()
	return d
}

func (d *Device) must(what string, err error) {
	d.tb.Helper()
	if err != nil {
		d.tb.Fatalf("%s: %v", what, err)
	}
}

func withFile(path string, flags int, use func(*os.File) error) error {
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

// commitJournal makes every change of names and lengths durable, but no data.
func (d *Device) commitJournal() {
	d.must("commit the journal", withFile(d.mountPoint, os.O_RDONLY, (*os.File).Sync))
}

// WriteBack does some of what the kernel may do at any time: it writes a random choice of the
// unsynced pages, and commits the journal. A power cut then leaves files with holes in them.
func (d *Device) WriteBack(random *rand.Rand) {
	d.tb.Helper()
	const writeAndWait = unix.SYNC_FILE_RANGE_WAIT_BEFORE | unix.SYNC_FILE_RANGE_WRITE | unix.SYNC_FILE_RANGE_WAIT_AFTER
	share := random.Float64()
	d.must("write pages back", filepath.WalkDir(d.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = withFile(path, os.O_RDONLY, func(file *os.File) error {
				info, err := file.Stat()
				for position := int64(0); err == nil && position < info.Size(); position += blockBytes {
					if random.Float64() < share {
						err = unix.SyncFileRange(int(file.Fd()), position, blockBytes, writeAndWait)
					}
				}
				return err
			})
		}
		if errors.Is(err, fs.ErrNotExist) { // a system call that was under way has removed it
			return nil
		}
		return err
	}))
	d.commitJournal()
}

// CutPower keeps only what has reached the device. It stops the file system and then calls kill,
// which must end its users, copies the image while it is still mounted, and mounts the copy in its place.
func (d *Device) CutPower(kill func()) {
	d.tb.Helper()
	d.must("stop the file system", withFile(d.mountPoint, os.O_RDONLY, func(root *os.File) error {
		return unix.IoctlSetPointerInt(int(root.Fd()), shutdownRequest, shutdownNoLogFlush)
	}))
	kill()
	// Writes that were on their way may still land, and a copy that spans one is of no single moment.
	for steady := false; !steady; {
		before, idle := d.writes()
		d.run("cp", "--sparse=always", d.image, d.image+".copy")
		after, stillIdle := d.writes()
		steady = idle && stillIdle && before == after
	}
	d.must("unmount", unix.Unmount(d.mountPoint, unix.MNT_DETACH))
	d.must("take the copy", os.Rename(d.image+".copy", d.image))
	d.run("mount", "-o", "loop", d.image, d.mountPoint)
}

func (d *Device) run(argv ...string) {
	d.tb.Helper()
	if output, err := exec.CommandContext(d.tb.Context(), argv[0], argv[1:]...).CombinedOutput(); err != nil {
		d.tb.Fatalf("%s: %v: %s", strings.Join(argv, " "), err, output)
	}
}

// writes returns the device's count of finished writes, and whether no request is under way.
func (d *Device) writes() (count string, idle bool) {
	const writesField, inFlightField = 4, 8
	text, err := os.ReadFile(filepath.Join(d.sysfsDir(), "stat"))
	d.must("read the device's counters", err)
	fields := strings.Fields(string(text))
	return fields[writesField], fields[inFlightField] == "0"
}

func (d *Device) sysfsDir() string {
	var root unix.Stat_t
	d.must("find the device", unix.Stat(d.mountPoint, &root))
	dir, err := filepath.EvalSymlinks(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(root.Dev), unix.Minor(root.Dev)))
	d.must("find the device", err)
	return dir
}
