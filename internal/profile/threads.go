package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/penstock-broker/penstock/internal/profile/report"
)

// statTick is the unit of the times in /proc/PID/stat.
const statTick = 10 * time.Millisecond

// threadSource is the kernel's part as far as /proc tells it to anybody: for
// the whole process, with no episodes and without the time asleep.
type threadSource struct {
	broker        *process
	first, latest threadTotals
}

type threadTotals struct {
	stat
	runnable time.Duration
	slices   uint64
}

func openThreads(broker *process) *threadSource {
	s := &threadSource{broker: broker}
	s.refresh()
	s.first = s.latest
	return s
}

// refresh keeps the last totals of a broker that has exited.
func (s *threadSource) refresh() {
	var totals threadTotals
	paths, _ := filepath.Glob(filepath.Join(s.broker.dir, "task", "*", "schedstat")) // the pattern is well formed
	for _, path := range paths {
		var running, runnable time.Duration
		var slices uint64
		line, _ := os.ReadFile(path) // a thread that has gone counts for nothing
		if _, err := fmt.Sscan(string(line), &running, &runnable, &slices); err == nil {
			totals.runnable, totals.slices = totals.runnable+runnable, totals.slices+slices
		}
	}
	var err error
	if totals.stat, err = readStat(s.broker.dir); err == nil && !totals.exited {
		s.latest = totals
	}
}

func (s *threadSource) read(r *report.Report) error {
	s.refresh()
	from, to := &s.first, &s.latest
	system := time.Duration(to.systemTicks-from.systemTicks) * statTick
	whole := report.Reactor{
		Index: report.AllThreads, Busy: system + time.Duration(to.userTicks-from.userTicks)*statTick,
		Syscalls: &report.Spent{Sum: system}, PageFaults: &report.Spent{Count: to.faults - from.faults},
	}
	if to.slices > 0 { // a kernel may keep no such figures
		whole.Runnable = &report.Spent{Count: max(to.slices, from.slices) - from.slices, Sum: max(to.runnable-from.runnable, 0)}
		whole.Busy += whole.Runnable.Sum
	}
	r.Reactors = append(r.Reactors, whole)
	return nil
}
