package doctor

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/harness/disktest"
)

func storageOf(t *testing.T, dir string) *exam {
	t.Helper()
	e := rig(t, "--data-dir", dir)
	e.checkStorage()
	return e
}

func TestTheDirectoryIsLeftAsItWas(t *testing.T) {
	parent, longAgo := t.TempDir(), time.Unix(1e9, 0)
	must(t, os.Chtimes(parent, longAgo, longAgo))
	for _, dir := range []string{parent, parent + "/new/data"} {
		e := rig(t, "--data-dir", dir)
		e.run(t.Context())
		want(t, e, "writes", OK)
		want(t, e, "permissions", OK)
	}
	if info, err := os.Stat(parent); err != nil || !info.ModTime().Equal(longAgo) {
		t.Errorf("the directory was changed: %v", err)
	}
}

func TestWhatTheDirectoryHolds(t *testing.T) {
	own := t.TempDir()
	opened, err := datadir.Open(own, 7)
	must(t, err)
	must(t, opened.Close())
	want(t, storageOf(t, own), "data-directory", Failure, "belongs to node 7")

	kafkas := t.TempDir()
	must(t, os.WriteFile(kafkas+"/meta.properties", nil, 0o600))
	e := rig(t, "--data-dir", kafkas)
	e.run(t.Context())
	want(t, e, "configuration", Failure, "Apache Kafka's data")

	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	want(t, storageOf(t, file), "data-directory", Failure, "is not a directory")
	want(t, storageOf(t, file+"/below"), "data-directory", Failure, "is not a directory")
	want(t, storageOf(t, "/tmp/penstock-test-never-made"), "data-directory", Warning, "clears out")
}

func TestPermissions(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755))
	t.Cleanup(func() { must(t, os.Chmod(dir, 0o700)) })
	must(t, os.WriteFile(dir+"/left-by-root", nil, 0o400))
	for _, c := range []struct {
		mode        os.FileMode
		below, says string
	}{{0o000, "/data", "may not look at"}, {0o555, "/data", "mkdir -p " + dir + "/data"}, {0o777, "", "1 of the entries, such as " + dir + "/left-by-root"}} {
		e := rig(t, "--data-dir", dir+c.below)
		must(t, os.Chmod(dir, c.mode))
		onAlteredThread(t, unprivileged, e.checkStorage)
		want(t, e, "permissions", Failure, c.says)
	}
}

func TestWritesThatFail(t *testing.T) {
	for _, c := range []struct {
		call   uint32
		with   unix.Errno
		status Status
		says   string
	}{
		{unix.SYS_FALLOCATE, unix.EOPNOTSUPP, Warning, "fallocate does not work"},
		{unix.SYS_FALLOCATE, unix.EDQUOT, Failure, "disk quota"},
		{unix.SYS_FLOCK, unix.ENOLCK, Failure, "cannot be locked"},
		{unix.SYS_FDATASYNC, unix.EIO, Failure, "cannot be synced: input/output error"},
	} {
		e, dir := rig(t), t.TempDir()
		onAlteredThread(t, refusing(c.call, c.with), func() { e.checkWrites(dir) })
		want(t, e, "writes", c.status, c.says)
	}
}

func mountMemory(t *testing.T, kind string, flags uintptr, options string) string {
	t.Helper()
	dir := t.TempDir()
	if err := unix.Mount("none", dir, kind, flags, options); err != nil {
		lack(t, "root, to mount "+kind)
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func TestFileSystemsInMemory(t *testing.T) {
	e := storageOf(t, mountMemory(t, "tmpfs", 0, "size=200m,nr_inodes=50"))
	want(t, e, "file-system", Warning, "is tmpfs", "a reboot takes it")
	want(t, e, "free-space", Warning, "200 MiB of 200 MiB")
	want(t, e, "free-space", Warning, "inodes for only")
	want(t, storageOf(t, mountMemory(t, "tmpfs", 0, "size=2g")), "free-space", OK)
	want(t, storageOf(t, mountMemory(t, "tmpfs", unix.MS_RDONLY, "")), "permissions", Failure, "read-only")
	want(t, storageOf(t, mountMemory(t, "ramfs", 0, "")), "writes", Warning, "fallocate does not work")
}

func TestARealDisk(t *testing.T) {
	dir := disktest.Mount(t, 16<<20)
	e := storageOf(t, dir)
	want(t, e, "file-system", OK, "is ext4")
	want(t, e, "writes", OK)
	want(t, e, "free-space", Failure, "less than one busy partition")

	must(t, unix.Mount("", filepath.Dir(dir), "", unix.MS_REMOUNT|unix.MS_SYNCHRONOUS, "barrier=0"))
	disktest.Fill(t, dir)
	e = storageOf(t, dir)
	want(t, e, "file-system", Warning, "nobarrier")
	want(t, e, "file-system", Warning, "with sync")
	want(t, e, "writes", Failure, "no space left", "free some space")
}

func TestFileSystemsThatCannotBeMountedHere(t *testing.T) {
	for kind, says := range map[string]string{"nfs4": "locks", "fuse.sshfs": "locks", "overlay": "mount a volume", "vfat": "does not know"} {
		e := rig(t)
		e.judgeMount(&procfs.MountInfo{FSType: kind})
		want(t, e, "file-system", Warning, says)
	}
}
