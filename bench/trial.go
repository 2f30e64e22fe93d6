package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/host"
	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
	"github.com/penstock-broker/penstock/internal/harness"
)

// compilerShare is the part of a server's CPU time that went to compiling its own code.
var compilerShare = report.Metric{Name: "JIT compiler's share", Unit: "%"}

// A trial is one run of one contender.
type trial struct {
	*venue
	contender contender
	name      string // of the contender
	topic     string
	label     string // unique among measured runs
	warming   bool   // the figures only decide when to stop warming up
}

// usage is the CPU time that a run cost its server, or all brokers of its cluster.
type usage struct {
	underLoad time.Duration // of the process, until the last answer
	process   time.Duration // of the process, until its deferred work was done
	compiler  time.Duration // part of process
	writeBack time.Duration // of syncing what the process left dirty
}

// perform puts the load on a stage, checks the outcome and clears the stage.
func (t *trial) perform(ctx context.Context, s *stage, drive func() (load.Result, error)) (report.Sample, error) {
	stopProfile, err := t.startProfile(ctx, s.pids[0])
	if err != nil {
		return nil, err
	}
	result, spent, err := t.meter(ctx, s, drive)
	if err = errors.Join(err, stopProfile()); err != nil {
		return nil, err
	}
	if s.verify != nil {
		if err := s.verify(ctx, result); err != nil {
			return nil, err
		}
	}
	return newSample(result, spent), s.clear(ctx)
}

func (t *trial) meter(ctx context.Context, s *stage, drive func() (load.Result, error)) (load.Result, usage, error) {
	// Earlier deletions, and this stage's new files, must not reach the disk at this run's cost.
	if err := host.SyncFilesystem(s.dataDir); err != nil {
		return load.Result{}, usage{}, err
	}
	if !t.warming && s.touchBytes > 0 {
		if err := host.TouchMemory(s.touchBytes); err != nil {
			return load.Result{}, usage{}, err
		}
	}
	clock := processClock{pids: s.pids}
	if t.contender.compilesItself() {
		// A compiler that shares a busy core takes many minutes to finish, so in a warm-up it gets the other one.
		for _, pid := range s.pids {
			clock.err = errors.Join(clock.err, host.PinThreads(pid, compilerThreads, map[bool]int{true: t.loadCPU, false: t.serverCPU}[t.warming]))
		}
	}
	compilerBefore, before := clock.compiler(), clock.total()
	result, err := drive()
	if err != nil {
		return load.Result{}, usage{}, err
	}
	spent := usage{underLoad: clock.total() - before}
	spent.writeBack, err = t.settle(ctx, s)
	spent.process, spent.compiler = clock.total()-before, clock.compiler()-compilerBefore
	return result, spent, errors.Join(err, clock.err)
}

// settle lets a server do what it put off, then syncs whatever is still dirty and returns the CPU time of that.
func (t *trial) settle(ctx context.Context, s *stage) (time.Duration, error) {
	if t.warming {
		return 0, nil
	}
	if err := sleep(ctx, s.deferral); err != nil {
		return 0, err
	}
	return host.WriteBack(s.dataDir)
}

// processClock adds up processes, and keeps the errors of its readings for one check at the end.
type processClock struct {
	pids []int
	err  error
}

func (c *processClock) total() time.Duration { return c.sum(host.CPUTime) }

// compilerThreads finds HotSpot's "C1 CompilerThread" and "C2 CompilerThread", whose names the kernel cuts short.
const compilerThreads = "CompilerThre"

func (c *processClock) compiler() time.Duration {
	return c.sum(func(pid int) (time.Duration, error) { return host.ThreadCPUTime(pid, compilerThreads) })
}

func (c *processClock) sum(read func(pid int) (time.Duration, error)) (total time.Duration) {
	for _, pid := range c.pids {
		reading, err := read(pid)
		total, c.err = total+reading, errors.Join(c.err, err)
	}
	return total
}

func newSample(result load.Result, spent usage) report.Sample {
	thousands, mebibytes := float64(result.Records)/1e3, float64(result.Bytes)/mebibyte
	cpuSeconds, seconds := (spent.process + spent.writeBack).Seconds(), result.Elapsed.Seconds()
	latency := result.Latency
	if result.Delivery.TotalCount() > 0 {
		latency = result.Delivery
	}
	micros := func(percentile float64) float64 { return float64(latency.ValueAtPercentile(percentile)) / 1e3 }
	return report.Sample{
		recordsPerCPU:      thousands / cpuSeconds,
		deliveredPerCPU:    float64(result.Delivered) / 1e3 / cpuSeconds,
		recordRate:         thousands / seconds,
		bytesPerCPU:        mebibytes / cpuSeconds,
		bytesPerProcessCPU: mebibytes / spent.process.Seconds(),
		byteRate:           mebibytes / seconds,
		serverBusy:         100 * spent.underLoad.Seconds() / seconds,
		compilerShare:      100 * spent.compiler.Seconds() / spent.process.Seconds(),
		p50:                micros(50),
		p90:                micros(90),
		p99:                micros(99),
		p999:               micros(99.9),
	}
}

const (
	// attachTime is what a profiler gets to attach before the load starts.
	attachTime = 500 * time.Millisecond
	// detachTime is what it gets to write its output after SIGINT.
	detachTime = time.Minute
)

func (t *trial) startProfile(ctx context.Context, pid int) (stop func() error, err error) {
	if t.profileCommand == "" || t.warming {
		return func() error { return nil }, nil
	}
	script := strings.NewReplacer("{pid}", strconv.Itoa(pid), "{run}", t.label).Replace(t.profileCommand)
	cmd := harness.Command("sh", "-c", "exec "+script) // with exec the signal reaches the profiler, not a shell
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	child, err := harness.StartChild(cmd)
	if err != nil {
		return nil, err
	}
	_ = sleep(ctx, attachTime) // the load notices cancellation next
	return func() error {
		endedEarly := !child.Running()
		child.Signal(syscall.SIGINT)
		waitCtx, cancel := context.WithTimeout(ctx, detachTime)
		defer cancel()
		state, err := child.Wait(waitCtx)
		if err == nil && endedEarly && !state.Success() {
			err = fmt.Errorf("--profile: %s ended with %s", script, state)
		}
		return err
	}, nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
