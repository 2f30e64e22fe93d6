package netloop

import (
	"time"

	"golang.org/x/sys/unix"
)

// reactorSlice is the shortest that Linux grants.
const reactorSlice = 100 * time.Microsecond

// askForShortSlices lets this thread, when it wakes, take the processor from one that syncs or reads from disk instead of
// waiting out that one's slice. It gains no larger share and needs no privilege. Linux before 6.12 ignores it.
func askForShortSlices() (undo func()) {
	before, err := unix.SchedGetAttr(0, 0)
	if err != nil || before.Policy != unix.SCHED_NORMAL {
		return func() {}
	}
	wanted := *before
	wanted.Runtime = uint64(reactorSlice)
	_ = unix.SchedSetAttr(0, &wanted, 0) // without it only the tail is longer
	return func() { _ = unix.SchedSetAttr(0, before, 0) }
}
