package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
	"github.com/penstock-broker/penstock/internal/harness"
)

// deletionTimeout only ends a hang: a broker removes a deleted topic's files within a second.
const deletionTimeout = 90 * time.Second

// A broker is a real server, or a cluster. The same processes serve all its runs, so that they stay warm, and are
// stopped between them.
type broker struct {
	parentDir string
	launch    func(ctx context.Context, dataDir string) (harness.Cluster, error)
	deferral  time.Duration
	jit       bool
	setup     []report.Fact
	tls       *tls.Config // if set, the load goes to the listener with TLS

	nodes harness.Cluster // nil until the first stage
	dir   string
}

func (b *broker) facts() []report.Fact { return b.setup }

func (b *broker) compilesItself() bool { return b.jit }

func (b *broker) close() {
	b.nodes.Kill()
	_ = os.RemoveAll(b.dir) // the parent is removed in the end, and that reports any failure
}

// startAnother starts the same kind of server on a new directory.
func (b *broker) startAnother(ctx context.Context) (*broker, error) {
	another := &broker{parentDir: b.parentDir, launch: b.launch}
	return another, another.wake(ctx)
}

func (b *broker) wake(ctx context.Context) (err error) {
	if b.nodes != nil {
		return b.signal(syscall.SIGCONT)
	}
	if b.dir, err = os.MkdirTemp(b.parentDir, "broker-"); err == nil {
		b.nodes, err = b.launch(ctx, b.dir)
	}
	return err
}

func (b *broker) signal(sig syscall.Signal) error {
	for _, node := range b.nodes {
		if !node.Running() {
			return fmt.Errorf("broker %d has ended with %s", node.NodeID, node.Outcome())
		}
		node.Signal(sig)
	}
	return nil
}

// lastWords is the end of what each broker printed, to explain a failed run.
func (b *broker) lastWords() string {
	const quotedBytes = 4 << 10
	var ends []string
	for _, node := range b.nodes {
		output := node.Output()
		ends = append(ends, output[max(0, len(output)-quotedBytes):])
	}
	return strings.Join(ends, "\n")
}

func (b *broker) stageProduce(ctx context.Context, w *load.Workload, _ bool) (*stage, error) {
	s, err := b.stageEmpty(ctx, w)
	if err != nil {
		return nil, err
	}
	return s, w.Prime(ctx)
}

func (b *broker) stageEmpty(ctx context.Context, w *load.Workload) (*stage, error) {
	if err := b.wake(ctx); err != nil {
		return nil, err
	}
	s := &stage{
		dataDir: b.dir, deferral: b.deferral,
		verify: func(ctx context.Context, _ load.Result) error { return verify(ctx, w) },
		clear: func(ctx context.Context) error {
			if err := b.remove(ctx, w); err != nil {
				return err
			}
			return b.signal(syscall.SIGSTOP)
		},
	}
	for _, node := range b.nodes {
		s.pids = append(s.pids, node.PID())
	}
	at := load.Endpoint{Addr: b.nodes[0].KafkaAddr}
	if b.tls != nil {
		at = load.Endpoint{Addr: b.nodes[0].Listeners[tlsListener], TLS: b.tls}
	}
	return s, w.Create(ctx, at)
}

func verify(ctx context.Context, w *load.Workload) error {
	if err := w.Verify(ctx); err != nil {
		return err
	}
	inSync, err := w.InSync(ctx)
	if err == nil && !inSync {
		err = errors.New("a replica is out of sync, which made the others' work lighter")
	}
	return err
}

func (b *broker) stageFetch(ctx context.Context, w *load.Workload, sizeBytes int64) (*stage, error) {
	s, err := b.stageProduce(ctx, w, true)
	if err != nil {
		return nil, err
	}
	if _, err := w.Produce(ctx, load.Run{Bytes: sizeBytes}); err != nil {
		return nil, err
	}
	s.verify = nil
	return s, verify(ctx, w)
}

func (b *broker) remove(ctx context.Context, w *load.Workload) error {
	if err := w.Delete(ctx); err != nil {
		return err
	}
	// Both kinds rename a deleted partition's directory, keeping its name as a prefix, and remove it later.
	for _, node := range b.nodes {
		if err := awaitRemoval(ctx, filepath.Join(node.DataDir, w.Topic()+"-*")); err != nil {
			return err
		}
	}
	return nil
}

func awaitRemoval(ctx context.Context, pattern string) error {
	for began := time.Now(); time.Since(began) < deletionTimeout; {
		left, err := filepath.Glob(pattern)
		if err != nil || len(left) == 0 {
			return err
		}
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s still exists %v after its topic was deleted", pattern, deletionTimeout)
}
