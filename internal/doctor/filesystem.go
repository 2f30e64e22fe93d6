package doctor

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/mmap"
)

const (
	fileSystemCheck = "file-system"
	useLocalDisk    = "keep the data on ext4 or XFS, on a disk or block volume of this machine"
	trialBytes      = 64 << 10
)

var (
	localTypes   = []string{"ext4", "xfs", "btrfs", "zfs", "f2fs"}
	networkTypes = []string{"nfs", "nfs4", "cifs", "smb3", "9p", "virtiofs", "ceph", "lustre"}

	// harmfulOptions are mount options, as the kernel shows them, and what they do to a broker.
	harmfulOptions = [][2]string{
		{"nobarrier", "a sync does not empty the disk's cache, so a power cut can take acknowledged records"},
		{"volatile", "a sync does nothing"},
		{"fsync=volatile", "a sync does nothing"},
		{"sync", "every write waits for the disk and holds up a reactor"},
		{"data=journal", "every record is written twice"},
	}
)

func (e *exam) checkMount(dir string) {
	mount, err := mountOf(dir)
	if err != nil {
		e.warn(fileSystemCheck, fmt.Sprintf("its type is unknown: %v", err), useLocalDisk)
		return
	}
	e.judgeMount(mount)
}

func (e *exam) judgeMount(mount *procfs.MountInfo) {
	switch kind, place := mount.FSType, mount.MountPoint+" is "+mount.FSType; {
	case slices.Contains(localTypes, kind):
		e.pass(fileSystemCheck, place)
	case kind == "tmpfs" || kind == "ramfs":
		e.warn(fileSystemCheck, place+", so the data is in memory and a reboot takes it", useLocalDisk)
	case kind == "overlay":
		e.warn(fileSystemCheck, place+", so the data goes when the container does", "mount a volume on the data directory")
	case slices.Contains(networkTypes, kind) || strings.HasPrefix(kind, "fuse"):
		e.warn(fileSystemCheck, place+", whose syncs, locks and mappings may not hold, and whose delays stall the reactors", useLocalDisk)
	default:
		e.warn(fileSystemCheck, place+", which Penstock does not know", useLocalDisk)
	}
	for _, harmful := range harmfulOptions {
		name, value, _ := strings.Cut(harmful[0], "=")
		if set, isSet := mount.SuperOptions[name]; isSet && set == value {
			e.warn(fileSystemCheck, fmt.Sprintf("%s is mounted with %s: %s", mount.MountPoint, harmful[0], harmful[1]), "mount it without that option, also in /etc/fstab")
		}
	}
}

func mountOf(dir string) (*procfs.MountInfo, error) {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	info, err := self.FDInfo(strconv.Itoa(fd))
	if err != nil {
		return nil, err
	}
	mounts, err := self.MountInfo()
	for _, mount := range mounts {
		if strconv.Itoa(mount.MountID) == info.MntID {
			return mount, nil
		}
	}
	return nil, errors.Join(errors.New("/proc/self/mountinfo does not list it"), err)
}

// checkWrites does to a file what the broker does to a segment.
func (e *exam) checkWrites(dir string) {
	const check = "writes"
	broken := func(step string, err error) {
		fix := "see dmesg for the disk's errors, and " + useLocalDisk
		if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
			fix = "free some space, or raise the user's disk quota"
		}
		e.fail(check, fmt.Sprintf("a file in %s cannot be %s: %v", dir, step, errno(err)), fix)
	}
	file, err := openNameless(dir)
	if err != nil {
		broken("created", err)
		return
	}
	defer file.Close()
	if err := unix.Flock(file.Fd(), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		broken("locked", err)
		return
	}
	content := bytes.Repeat([]byte{0xa5}, trialBytes)
	slowed := file.Reserve(0, trialBytes)
	if slowed != nil && !errors.Is(slowed, errors.ErrUnsupported) {
		broken("given space", slowed)
		return
	}
	lacking := "fallocate"
	if slowed == nil {
		lacking, slowed = "mmap", writeMapped(file, content)
	}
	if slowed != nil {
		if err := file.Write(content, 0); err != nil {
			broken("written", err)
			return
		}
	}
	if err := errors.Join(file.SyncRange(0, trialBytes), file.Sync()); err != nil {
		broken("synced", err)
		return
	}
	read := make([]byte, trialBytes)
	switch err := file.Read(read, 0); {
	case err != nil:
		broken("read", err)
	case !bytes.Equal(read, content):
		broken("read", errors.New("it does not hold what was written"))
	case slowed != nil:
		e.warn(check, fmt.Sprintf("%s does not work in %s (%v), so each append costs a system call", lacking, dir, errno(slowed)), useLocalDisk)
	default:
		e.pass(check, "flock, fallocate, mmap and sync work")
	}
}

func writeMapped(file *mmap.File, content []byte) error {
	if err := file.Map(trialBytes); err != nil {
		return err
	}
	return file.Access(0, trialBytes, func(mapped []byte) { copy(mapped, content) })
}

// openNameless returns a file that goes when it is closed. Where it can, it never has a name.
func openNameless(dir string) (*mmap.File, error) {
	if file, err := mmap.Open(dir, unix.O_TMPFILE|os.O_RDWR); !errors.Is(err, errors.ErrUnsupported) {
		return file, err
	}
	named, err := os.CreateTemp(dir, ".penstock-doctor*.tmp")
	if err != nil {
		return nil, err
	}
	defer named.Close()
	defer os.RemoveAll(named.Name())
	return mmap.Open(named.Name(), os.O_RDWR)
}

// errno drops the operation and the path, which the finding gives in its own words.
func errno(err error) error {
	if number, ok := errors.AsType[unix.Errno](err); ok {
		return number
	}
	return err
}
