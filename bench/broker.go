package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
	"github.com/penstock-broker/penstock/internal/harness"
)

// deletionTimeout only ends a hang: a broker removes a deleted topic's files within a second.
const deletionTimeout = 90 * time.Second

// A broker is a real server. One process serves all its runs, so that it stays warm, and is stopped between them.
type broker struct {
	parentDir string
	launch    func(ctx context.Context, dataDir string) (*harness.Process, error)
	deferral  time.Duration
	jit       bool
	setup     []report.Fact

	process *harness.Process // nil until the first stage
	discard func()
}

func (b *broker) facts() []report.Fact { return b.setup }

func (b *broker) compilesItself() bool { return b.jit }

func (b *broker) close() {
	if b.process != nil {
		b.discard()
	}
}

// startAnother starts a process on a new directory. Discarding it ends the one and removes the other.
func (b *broker) startAnother(ctx context.Context) (process *harness.Process, discard func(), err error) {
	dir, err := os.MkdirTemp(b.parentDir, "broker-")
	if err != nil {
		return nil, nil, err
	}
	if process, err = b.launch(ctx, dir); err != nil {
		return nil, nil, err
	}
	return process, func() {
		process.Kill()
		_ = os.RemoveAll(dir) // the parent is removed in the end, and that reports any failure
	}, nil
}

func (b *broker) wake(ctx context.Context) (err error) {
	if b.process == nil {
		b.process, b.discard, err = b.startAnother(ctx)
		return err
	}
	return b.signal(syscall.SIGCONT)
}

func (b *broker) signal(sig syscall.Signal) error {
	if !b.process.Running() {
		return fmt.Errorf("the broker has ended with %s", b.process.Outcome())
	}
	return syscall.Kill(b.process.PID(), sig)
}

// lastWords is the end of what the broker printed, to explain a failed run.
func (b *broker) lastWords() string {
	const quotedBytes = 4 << 10
	if b.process == nil {
		return ""
	}
	output := b.process.Output()
	return output[max(0, len(output)-quotedBytes):]
}

func (b *broker) stageProduce(ctx context.Context, w *load.Workload, _ bool) (*stage, error) {
	if err := b.wake(ctx); err != nil {
		return nil, err
	}
	addr := b.process.KafkaAddr
	return &stage{
		Endpoint: load.Endpoint{Addr: addr}, pid: b.process.PID(), dataDir: b.process.DataDir, deferral: b.deferral,
		verify: func(ctx context.Context, produced load.Result) error { return w.Verify(ctx, addr, produced) },
		clear:  func(ctx context.Context) error { return b.clear(ctx, w) },
	}, w.CreateTopic(ctx, addr)
}

func (b *broker) stageFetch(ctx context.Context, w *load.Workload, sizeBytes int64) (*stage, error) {
	s, err := b.stageProduce(ctx, w, true)
	if err != nil {
		return nil, err
	}
	produced, err := w.Produce(ctx, s.Endpoint, load.Limit{Bytes: sizeBytes})
	if err != nil {
		return nil, err
	}
	s.endOffsets, s.verify = produced.Partitions, nil
	return s, w.Verify(ctx, s.Addr, produced)
}

func (b *broker) clear(ctx context.Context, w *load.Workload) error {
	if err := w.DeleteTopic(ctx, b.process.KafkaAddr); err != nil {
		return err
	}
	// Both brokers rename a deleted partition's directory, keeping its name as a prefix, and remove it later.
	pattern := filepath.Join(b.process.DataDir, w.Topic()+"-*")
	for began := time.Now(); time.Since(began) < deletionTimeout; {
		left, err := filepath.Glob(pattern)
		if err != nil {
			return err
		}
		if len(left) == 0 {
			return b.signal(syscall.SIGSTOP)
		}
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s still exists %v after its topic was deleted", pattern, deletionTimeout)
}
