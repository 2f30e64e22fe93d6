// Package host asks Linux what a benchmark needs to know about processes, files and the machine.
package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime returns the user and system time of all threads of a process, living or ended, from the scheduler's
// nanosecond clock.
func CPUTime(pid int) (time.Duration, error) {
	const schedulerClock = 2 // with the inverted pid above it, this is the id that clock_getcpuclockid(3) makes
	spent, err := readClock(int32(^pid<<3 | schedulerClock))
	if err != nil {
		return 0, fmt.Errorf("read the CPU clock of process %d: %w", pid, err)
	}
	return spent, nil
}

func readClock(id int32) (time.Duration, error) {
	var now unix.Timespec
	err := unix.ClockGettime(id, &now)
	return time.Duration(now.Nano()), err
}

// ThreadCPUTime sums the CPU time of the living threads of a process whose names contain part.
func ThreadCPUTime(pid int, part string) (time.Duration, error) {
	var total time.Duration
	err := eachThreadNamed(pid, part, func(tid int) error {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/schedstat", pid, tid))
		if err != nil {
			return err
		}
		var nanos int64
		_, err = fmt.Sscan(string(stat), &nanos)
		total += time.Duration(nanos)
		return err
	})
	return total, err
}

// ResidentBytes returns the resident set of a process: its anonymous memory and the file pages it has mapped.
func ResidentBytes(pid int) (int64, error) {
	return bytesField(fmt.Sprintf("/proc/%d/smaps_rollup", pid), "Rss")
}

// AnonymousBytes returns the part of a process's resident set that no file backs.
func AnonymousBytes(pid int) (int64, error) {
	return bytesField(fmt.Sprintf("/proc/%d/status", pid), "RssAnon")
}

// DiskReadBytes returns how much a process has had read from storage, as opposed to the page cache.
func DiskReadBytes(pid int) (int64, error) {
	text, err := field(fmt.Sprintf("/proc/%d/io", pid), "read_bytes")
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(text, 10, 64)
}

// UsableCPUs lists the CPUs that this process may run on.
func UsableCPUs() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, err
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// PinSelf moves every thread of this process to one CPU. Later threads and children inherit it.
func PinSelf(cpu int) error {
	var set unix.CPUSet
	set.Set(cpu)
	pin := func(tid int) error { return unix.SchedSetaffinity(tid, &set) }
	// The second pass catches a thread that an unpinned one started during the first.
	if err := errors.Join(eachThread(os.Getpid(), pin), eachThread(os.Getpid(), pin)); err != nil {
		return fmt.Errorf("pin to CPU %d: %w", cpu, err)
	}
	return nil
}

// PinThreads moves the threads of a process whose names contain part to one CPU.
func PinThreads(pid int, part string, cpu int) error {
	var set unix.CPUSet
	set.Set(cpu)
	return eachThreadNamed(pid, part, func(tid int) error { return unix.SchedSetaffinity(tid, &set) })
}

func eachThreadNamed(pid int, part string, visit func(tid int) error) error {
	return eachThread(pid, func(tid int) error {
		name, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/comm", pid, tid))
		if err != nil || !strings.Contains(string(name), part) {
			return err
		}
		return visit(tid)
	})
}

func eachThread(pid int, visit func(tid int) error) error {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return err
	}
	for _, thread := range threads {
		tid, err := strconv.Atoi(thread.Name())
		if err == nil {
			err = visit(tid)
		}
		if ended := errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH); err != nil && !ended {
			return err
		}
	}
	return nil
}
