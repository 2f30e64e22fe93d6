// Package profile shows where the requests of a running broker spend their time.
// docs/profiling.md describes the method.
//
// It puts eBPF programs (./bpf) on the broker's markers (internal/probe) and on
// the kernel's tracepoints, and reads what they count into a report (./report).
// Every probe belongs to a descriptor of this process, so none can outlive it.
package profile

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/profile/report"
)

// readInterval is a column of the heat map and a frame of the live view.
const readInterval = 250 * time.Millisecond

// MaxSampleEvery is the thinnest fixed sampling.
const MaxSampleEvery = 1 << probe.MaxShift

// Options says what to profile.
type Options struct {
	// PID is the broker, or 0 for the only one that runs.
	PID int
	// SampleEvery is a power of two up to MaxSampleEvery, or 0 to follow the load.
	SampleEvery int
	// Slow asks for the requests that take at least this long, unless it is 0.
	Slow time.Duration
	// AdminAddr and AdminTLS say how to reach the metrics, which stand in for probes that
	// cannot be attached. The default is the address on the broker's command line, in plaintext.
	AdminAddr string
	AdminTLS  *tls.Config
}

// source adds what it has measured since it was opened to a report.
type source interface {
	read(r *report.Report) error
}

// Session is a profile under way.
type Session struct {
	broker  *process
	probes  *probes // nil if none could be attached
	sources []source
	start   time.Time
	gaps    []report.Gap
}

// Start attaches to a broker. What the machine or the user's privileges do not
// allow is no error: the session makes do, and lists it in Unavailable.
func Start(ctx context.Context, o Options) (*Session, error) {
	broker, err := findBroker(procRoot, o.PID)
	if err != nil {
		return nil, err
	}
	s := &Session{broker: broker}
	s.probes, s.gaps = attach(broker, o)
	s.start = time.Now()
	if s.probes != nil {
		s.sources = append(s.sources, newRequestSource(s.probes))
		if o.Slow > 0 {
			s.sources = append(s.sources, &slowSource{probes: s.probes, threshold: o.Slow})
		}
	} else if scraped, err := openMetrics(ctx, broker, o); err == nil {
		s.sources = append(s.sources, scraped)
	} else {
		s.gaps = append(s.gaps, metricsGap(err))
	}
	if s.probes != nil && s.probes.followsReactors {
		s.sources = append(s.sources, reactorSource{s.probes})
	} else {
		s.sources = append(s.sources, openThreads(broker))
	}
	return s, nil
}

// PID returns the broker's process id.
func (s *Session) PID() int { return s.broker.pid }

// Unavailable returns what the reports will lack.
func (s *Session) Unavailable() []report.Gap { return slices.Clone(s.gaps) }

// Read returns everything since the start.
func (s *Session) Read() (*report.Report, error) {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return nil, os.NewSyscallError("uname", err)
	}
	r := &report.Report{
		Broker: report.Broker{PID: s.broker.pid, Host: unix.ByteSliceToString(system.Nodename[:]), Kernel: unix.ByteSliceToString(system.Release[:])},
		Start:  s.start, Duration: time.Since(s.start), Unavailable: s.Unavailable(),
	}
	for _, from := range s.sources {
		if err := from.read(r); err != nil {
			return nil, fmt.Errorf("read the profile: %w", err)
		}
	}
	return r, nil
}

// Watch passes reports to update until ctx ends or the broker does, and returns the last.
func (s *Session) Watch(ctx context.Context, update func(*report.Report)) (*report.Report, error) {
	ticker := time.NewTicker(readInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return s.Read()
		case <-ticker.C:
		}
		if !s.broker.running() {
			s.gaps = append(s.gaps, report.Gap{What: "The rest of the profile", Why: "the broker has exited", Remedy: "run again once it has restarted"})
			return s.Read()
		}
		r, err := s.Read()
		if err != nil {
			return nil, err
		}
		update(r)
	}
}

// Close takes the probes off. It may be called again.
func (s *Session) Close() {
	if s.probes != nil {
		s.probes.close()
		s.probes = nil
	}
}
