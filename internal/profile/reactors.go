package profile

import (
	"runtime"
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

func describeSpent(s bpf.ProfileSpent) *report.Spent {
	return &report.Spent{Count: s.Count, Sum: time.Duration(s.SumNs), Max: time.Duration(s.MaxNs)}
}

// reactorSource reads what the tracepoints saw of each reactor since its first read.
type reactorSource struct{ probes *probes }

func (s reactorSource) read(r *report.Report) error {
	var goroutine uint64
	var state bpf.ProfileReactor
	all := s.probes.Maps[bpf.ProfileMapReactors].Iterate()
	for now := monotonicNow(); all.Next(&goroutine, &state); now = monotonicNow() {
		// A reactor that is stuck has not ended its episode.
		if open := now - time.Duration(state.SinceNs); open > 0 {
			present := &state.Spent[state.State]
			present.SumNs, present.MaxNs = present.SumNs+uint64(open), max(present.MaxNs, uint64(open))
		}
		r.Reactors = append(r.Reactors, s.describe(&state))
	}
	return all.Err()
}

func (s reactorSource) describe(state *bpf.ProfileReactor) report.Reactor {
	reactor := report.Reactor{
		Index:    int(state.Index),
		Runnable: describeSpent(state.Spent[bpf.ProfileStateRUNNABLE]),
		Blocked:  describeSpent(state.Spent[bpf.ProfileStateBLOCKED]),
		Syscalls: describeSpent(state.Spent[bpf.ProfileStateIN_SYSCALL]),
	}
	if s.probes.timesFaults {
		reactor.PageFaults = describeSpent(state.Spent[bpf.ProfileStateFAULTING])
	}
	for _, part := range state.Spent[:bpf.ProfileStateIDLE] {
		reactor.Busy += time.Duration(part.SumNs)
	}
	for slot, used := range state.Calls {
		if used.Count > 0 {
			reactor.Calls = append(reactor.Calls, report.Call{Name: calls[slot].name, Spent: *describeSpent(used)})
		}
	}
	return reactor
}
