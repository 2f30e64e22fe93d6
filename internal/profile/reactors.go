package profile

import (
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/profile/bpf"
	"github.com/penstock-broker/penstock/internal/profile/report"
)

type call struct {
	name    string
	numbers []int
}

// calls is the system calls that are told apart, by slot. A reactor that sleeps
// in one of the poll slots is idle.
var calls = [bpf.ProfileCallSlotsCALL_SLOTS]call{
	bpf.ProfileCallSlotsOTHER_CALL:          {name: "other"},
	bpf.ProfileCallSlotsPROBE_CALL:          {numbers: onAMD64(336)},
	bpf.ProfileCallSlotsFIRST_POLL_CALL:     {"epoll_wait", append(onAMD64(232), unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2)},
	bpf.ProfileCallSlotsFIRST_POLL_CALL + 1: {"io_uring_enter", []int{unix.SYS_IO_URING_ENTER}},
	bpf.ProfileCallSlotsLAST_POLL_CALL + 1:  {"recvfrom", []int{unix.SYS_RECVFROM}},

	{"sendto", []int{unix.SYS_SENDTO}},
	{"sendmsg", []int{unix.SYS_SENDMSG}},
	{"sendfile", []int{unix.SYS_SENDFILE}},
	{"setsockopt", []int{unix.SYS_SETSOCKOPT}},
	{"accept4", []int{unix.SYS_ACCEPT4}},
	{"close", []int{unix.SYS_CLOSE}},
	{"epoll_ctl", []int{unix.SYS_EPOLL_CTL}},
	{"timerfd_settime", []int{unix.SYS_TIMERFD_SETTIME}},
	{"read", []int{unix.SYS_READ}},
	{"write", []int{unix.SYS_WRITE}},
	{"pread", []int{unix.SYS_PREAD64, unix.SYS_PREADV2}},
	{"pwrite", []int{unix.SYS_PWRITE64}},
	{"cachestat", []int{unix.SYS_CACHESTAT}},
	{"mmap", []int{unix.SYS_MMAP}},
	{"munmap", []int{unix.SYS_MUNMAP}},
	{"madvise", []int{unix.SYS_MADVISE}},
	{"futex", []int{unix.SYS_FUTEX}},
}

// onAMD64 is for a system call that arm64 does not have.
func onAMD64(number int) []int {
	if runtime.GOARCH != "amd64" {
		return nil
	}
	return []int{number}
}

func callSlots() (slots [bpf.ProfileCallSlotsSYSCALL_NUMBERS]uint8) {
	for slot, c := range calls {
		for _, number := range c.numbers {
			slots[number] = uint8(slot)
		}
	}
	return slots
}

// describeSpent scales up what was measured for only a part of the time.
func describeSpent(s bpf.ProfileSpent, scale float64) *report.Spent {
	return &report.Spent{Count: uint64(float64(s.Count) * scale), Sum: time.Duration(float64(s.SumNs) * scale), Max: time.Duration(s.MaxNs)}
}

func (p *probes) eachReactor(visit func(*bpf.ProfileReactor)) error {
	var goroutine uint64
	var state bpf.ProfileReactor
	all := p.Maps[bpf.ProfileMapReactors].Iterate()
	for all.Next(&goroutine, &state) {
		visit(&state)
	}
	return all.Err()
}

// reactorSource reads what the tracepoints saw of each reactor since its first read.
type reactorSource struct{ probes *probes }

func (s reactorSource) read(r *report.Report) error {
	var timedNs, untimedNs uint64
	now := monotonicNow()
	err := s.probes.eachReactor(func(state *bpf.ProfileReactor) {
		// A reactor that is stuck off the CPU has not ended its episode.
		if open := now - time.Duration(state.SinceNs); open > 0 && !slices.Contains(windowedStates, bpf.ProfileState(state.State)) {
			present := &state.Spent[state.State]
			present.SumNs, present.MaxNs = present.SumNs+uint64(open), max(present.MaxNs, uint64(open))
		}
		timedNs, untimedNs = timedNs+windowedNs(state), untimedNs+state.UntimedNs
		r.Reactors = append(r.Reactors, s.describe(state))
	})
	r.Method.SyscallShare = float64(timedNs) / float64(max(timedNs+untimedNs, 1))
	return err
}

// windowedStates can be told apart only while system calls are timed.
var windowedStates = []bpf.ProfileState{bpf.ProfileStateRUNNING, bpf.ProfileStateIN_SYSCALL, bpf.ProfileStatePARKED}

func windowedNs(state *bpf.ProfileReactor) (ns uint64) {
	for _, part := range windowedStates {
		ns += state.Spent[part].SumNs
	}
	return ns
}

func (s reactorSource) describe(state *bpf.ProfileReactor) report.Reactor {
	scale := 1 + float64(state.UntimedNs)/float64(max(windowedNs(state), 1))
	blocked, parked := describeSpent(state.Spent[bpf.ProfileStateBLOCKED], 1), describeSpent(state.Spent[bpf.ProfileStatePARKED], scale)
	reactor := report.Reactor{
		Index: int(state.Index), Busy: time.Duration(state.UntimedNs),
		Runnable: describeSpent(state.Spent[bpf.ProfileStateRUNNABLE], 1),
		Blocked:  &report.Spent{Count: blocked.Count + parked.Count, Sum: blocked.Sum + parked.Sum, Max: max(blocked.Max, parked.Max)},
		Syscalls: describeSpent(state.Spent[bpf.ProfileStateIN_SYSCALL], scale),
	}
	if s.probes.timesFaults {
		reactor.PageFaults = describeSpent(state.Spent[bpf.ProfileStateFAULTING], 1)
	}
	for _, part := range state.Spent[:bpf.ProfileStateIDLE] {
		reactor.Busy += time.Duration(part.SumNs)
	}
	for slot, used := range state.Calls {
		if used.Count > 0 {
			reactor.Calls = append(reactor.Calls, report.Call{Name: calls[slot].name, Spent: *describeSpent(used, scale)})
		}
	}
	return reactor
}
