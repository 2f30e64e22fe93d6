package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/datadir"
)

const (
	// A busy log reserves this much at a time.
	leastFreeBytes = 64 << 20
	// One segment of the default size.
	wantedFreeBytes = 1 << 30
	// A tenth of the disk should be free, unless this much is.
	ampleFreeBytes   = 100 << 30
	wantedFreeInodes = 1000
)

func (e *exam) checkStorage() {
	dir, err := filepath.Abs(e.plan.Options.DataDir)
	if err != nil {
		e.fail("data-directory", err.Error(), "give the data directory's full path")
		return
	}
	// The broker makes what is missing, so the nearest directory above stands in for it.
	existing := dir
	info, err := os.Stat(existing)
	for errors.Is(err, fs.ErrNotExist) {
		existing = filepath.Dir(existing)
		info, err = os.Stat(existing)
	}
	if errors.Is(err, fs.ErrPermission) {
		e.fail("permissions", fmt.Sprintf("%s may not look at %s", userName(os.Geteuid()), dir),
			"run this as the broker's user, who needs the right to enter every directory on the way")
		return
	} else if err != nil || !info.IsDir() {
		e.fail("data-directory", dir+" is not a directory, and cannot be made one", "set log.dirs or --data-dir to a directory")
		return
	}
	writable := e.checkPermissions(dir, existing)
	e.checkContent(dir, existing == dir)
	e.checkMount(existing)
	if writable {
		e.checkWrites(existing)
	}
	e.checkSpace(existing)
}

func (e *exam) checkContent(dir string, exists bool) {
	const check = "data-directory"
	if within(dir, "/tmp", "/var/tmp") {
		e.warn(check, dir+" is in a place that the system clears out", "set log.dirs to one that lasts, such as /var/lib/penstock/data")
	}
	if !exists {
		e.pass(check, dir+" is made at the first start")
		return
	}
	switch id, err := datadir.Examine(dir, e.plan.Settings.NodeID, len(e.plan.Options.Cluster.Voters) > 0); {
	case errors.Is(err, fs.ErrPermission): // reported as such
	case err != nil:
		e.fail(check, err.Error(), "check that log.dirs and node.id are this broker's; a new broker needs an empty directory")
	case id == nil:
		e.pass(check, dir+" is free for a new broker")
	case e.broker != nil:
		e.pass(check, fmt.Sprintf("%s has the data of node %d, which runs as process %d", dir, id.NodeID, e.broker.PID))
	default:
		e.pass(check, fmt.Sprintf("%s has the data of node %d, which is not running", dir, id.NodeID))
	}
}

// checkPermissions reports whether a file can be made in existing.
func (e *exam) checkPermissions(dir, existing string) bool {
	const check = "permissions"
	caller := userName(os.Geteuid())
	switch err := unix.Access(existing, unix.W_OK|unix.X_OK); {
	case errors.Is(err, unix.EROFS):
		e.fail(check, existing+" is on a file system that is mounted read-only", "mount it for writing; if the kernel made it read-only, dmesg has the disk's errors")
		return false
	case err != nil:
		e.fail(check, fmt.Sprintf("%s may not write to %s", caller, existing),
			fmt.Sprintf("if %s is the broker's user, run as root: mkdir -p %s && chown -R %[1]s: %[2]s", caller, dir))
		return false
	case existing != dir:
		e.pass(check, fmt.Sprintf("%s may create %s", caller, dir))
		return true
	}

	// One start as root leaves files that the broker's own user cannot open.
	var first string
	var count int
	_ = filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error { // the slash follows a link
		if err != nil || entry.Name() == "lost+found" {
			return fs.SkipDir
		}
		if errors.Is(unix.Access(path, unix.R_OK|unix.W_OK), fs.ErrPermission) {
			if count++; first == "" {
				first = path
			}
		}
		return nil
	})
	if count > 0 {
		e.fail(check, fmt.Sprintf("%s may not read and write %d of the entries, such as %s", caller, count, first),
			fmt.Sprintf("run as root: chown -R %s: %s && chmod -R u+rwX %[2]s", caller, dir))
	} else {
		e.pass(check, fmt.Sprintf("%s may read and write all of %s", caller, dir))
	}
	return true
}

func (e *exam) checkSpace(dir string) {
	const check, fix = "free-space", "enlarge the disk, delete topics, or lower retention.ms or retention.bytes"
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		e.warn(check, fmt.Sprintf("cannot be measured: %v", err), "see what df says of "+dir)
		return
	}
	freeBytes, totalBytes := disk.Bavail*uint64(disk.Frsize), disk.Blocks*uint64(disk.Frsize)
	switch message := fmt.Sprintf("%s of %s is free", size(freeBytes), size(totalBytes)); {
	case freeBytes < leastFreeBytes:
		e.fail(check, message+", which is less than one busy partition reserves", fix)
	case freeBytes < max(wantedFreeBytes, min(totalBytes/10, ampleFreeBytes)):
		e.warn(check, message+"; on a full disk the broker refuses writes", fix)
	default:
		e.pass(check, message)
	}
	if disk.Files > 0 && disk.Ffree < wantedFreeInodes { // some file systems have no fixed number
		e.warn(check, fmt.Sprintf("there are inodes for only %d more files", disk.Ffree), "raise segment.bytes, or make the file system with more inodes")
	}
}
