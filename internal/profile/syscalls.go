package profile

import (
	"time"

	"github.com/penstock-broker/penstock/internal/profile/bpf"
)

const (
	// callsPerSecond may be timed for each reactor. At 250 ns each that is 0.5% of its time.
	callsPerSecond = 20_000
	windowLength   = 25 * time.Millisecond
	maxPause       = time.Second
)

// syscallTimer keeps the system calls' tracepoints attached for as much of the
// time as is cheap. They cannot be sampled as requests are: most of their cost
// is paid before a program could decline, and by every process on the machine.
type syscallTimer struct {
	probes        *probes
	links         links
	stop, stopped chan struct{}
}

func startSyscallTimer(p *probes, mayPause bool) (*syscallTimer, error) {
	t := &syscallTimer{probes: p, stop: make(chan struct{}), stopped: make(chan struct{})}
	if err := t.openWindow(); err != nil {
		return nil, err
	}
	go func() {
		defer close(t.stopped)
		defer t.closeWindow()
		if mayPause {
			t.pace()
		}
		<-t.stop
	}()
	return t, nil
}

// pace gives up at an error. The report then says for what share of the time calls were timed.
func (t *syscallTimer) pace() {
	counts := map[uint32]uint64{}
	for began := time.Now(); t.sleep(windowLength); began = time.Now() {
		var most uint64
		_ = t.probes.eachReactor(func(r *bpf.ProfileReactor) { // a report's reading meets the same error
			count := r.Spent[bpf.ProfileStateIN_SYSCALL].Count
			most, counts[r.Index] = max(most, count-counts[r.Index]), count
		})
		pause := time.Duration(most)*time.Second/callsPerSecond - time.Since(began)
		if pause < windowLength {
			continue
		}
		t.closeWindow()
		if !t.sleep(min(pause, maxPause)) || t.openWindow() != nil {
			return
		}
	}
}

func (t *syscallTimer) sleep(d time.Duration) (goOn bool) {
	select {
	case <-time.After(d):
		return true
	case <-t.stop:
		return false
	}
}

func (t *syscallTimer) openWindow() (err error) {
	if t.links, err = t.probes.attachTracepoints(bpf.ProfileProgOnSyscallReturn, bpf.ProfileProgOnSyscall); err == nil {
		t.setWindow(monotonicNow())
	}
	return err
}

func (t *syscallTimer) closeWindow() {
	t.setWindow(0)
	t.links.close()
}

func (t *syscallTimer) setWindow(start time.Duration) {
	_ = t.probes.Variables[bpf.ProfileVarWindowNs].Set(start) // it is a store to mapped memory
}

// Close detaches the tracepoints for good.
func (t *syscallTimer) Close() error {
	close(t.stop)
	<-t.stopped
	return nil
}
