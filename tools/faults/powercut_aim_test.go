package faults

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// What a cut can fall into. One cut may fall into several.
const (
	anywhere         = "all cuts"
	duringRoll       = "in a roll"
	duringCompaction = "in a compaction"
	duringSwap       = "in its swap"
	duringDeletion   = "in a topic deletion"
	duringMetadata   = "in a metadata write"
	duringStart      = "in a start"
	tornTail         = "left a torn tail"
)

var aims = []string{anywhere, duringRoll, duringCompaction, duringSwap, duringDeletion, duringMetadata, duringStart}

// freezeIn leaves the broker frozen, if it can at a moment of the given kind.
func (b *blackout) freezeIn(kind string) {
	for deadline := time.Now().Add(aimPatience); kind != anywhere && kind != duringStart && time.Now().Before(deadline); {
		time.Sleep(100 * time.Microsecond)
		if !b.isIn(kind) {
			continue
		}
		time.Sleep(2 * time.Millisecond >> b.jitter.IntN(16)) // or every cut would meet the work's first step
		if b.freeze(); b.isIn(kind) {
			return
		}
		b.broker.Signal(syscall.SIGCONT)
	}
	b.freeze()
}

// freeze returns once the broker runs no more code of its own. A thread that waits for the disk may still be in its system call.
func (b *blackout) freeze() {
	b.broker.Signal(syscall.SIGSTOP)
	for ctx := fixture.Context(b.t); b.broker.Running(); time.Sleep(20 * time.Microsecond) {
		var states []byte
		for _, stat := range b.ofEachThread("stat") {
			states = append(states, stat[strings.LastIndexByte(stat, ')')+2])
		}
		// The first thread to stop has told all the others to.
		if bytes.ContainsRune(states, 'T') && len(bytes.Trim(states, "TD")) == 0 {
			return
		}
		fixture.Must(b.t, "freeze the broker", ctx.Err())
	}
	b.t.Fatalf("the broker ended by itself, with %s", b.broker.Outcome())
}

func (b *blackout) ofEachThread(name string) (contents []string) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/%s", b.broker.PID(), name))
	for _, path := range paths {
		if content, _ := os.ReadFile(path); len(content) > 0 {
			contents = append(contents, string(content))
		}
	}
	return contents
}

// isIn judges by the broker's files and threads whether it is in the middle of some work.
func (b *blackout) isIn(kind string) bool {
	anyPartition := func(test func(dir string) bool) bool { return slices.ContainsFunc(b.partitionDirs(), test) }
	switch kind {
	case duringRoll:
		return anyPartition(isRolling)
	case duringCompaction:
		return anyPartition(func(dir string) bool { return holds(dir, "draft") || holds(dir, "swap.") })
	case duringSwap:
		return anyPartition(func(dir string) bool { return holds(dir, "swap.") })
	case duringDeletion:
		return holds(b.device.Dir, "deleted.")
	case duringMetadata:
		return slices.ContainsFunc(b.ofEachThread("syscall"), b.writesMetadata)
	}
	return false
}

func (b *blackout) partitionDirs() []string {
	dirs, _ := filepath.Glob(filepath.Join(b.device.Dir, "*-[0-9]"))
	return dirs
}

// isRolling reports whether the segment before the active one has yet to get its footer. Compaction
// makes it look so too, so compacted logs do not count.
func isRolling(dir string) bool {
	const footerBytes = 40
	segments, _ := filepath.Glob(filepath.Join(dir, "*.log"))
	if len(segments) < 2 || holds(dir, "gaps.") {
		return false
	}
	index, _ := os.ReadFile(strings.TrimSuffix(segments[len(segments)-2], ".log") + ".sparse")
	return !bytes.HasPrefix(index[max(len(index)-footerBytes, 0):], []byte("SEAL"))
}

// writesMetadata reads the system call that a thread is in, or was stopped at the end of.
func (b *blackout) writesMetadata(call string) bool {
	var number, descriptor int
	if _, err := fmt.Sscanf(call, "%d %v", &number, &descriptor); err != nil {
		return false
	}
	path, _ := os.Readlink(filepath.Join("/proc", strconv.Itoa(b.broker.PID()), "fd", strconv.Itoa(descriptor)))
	return slices.Contains([]int{unix.SYS_WRITE, unix.SYS_PWRITE64, unix.SYS_FSYNC, unix.SYS_FDATASYNC}, number) &&
		strings.HasPrefix(path, filepath.Join(b.device.Dir, "metadata"))
}
