// Package harness runs the Penstock binary and Apache Kafka as child
// processes, alone or in clusters, for tests and benchmarks.
package harness

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"
)

const (
	// Both limits only end a hang, so they allow for a JVM on a crowded machine.
	startTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
)

// Process is a broker that can be killed and started again on the same
// directory and ports. Kill, Stop and Restart must not be called concurrently.
type Process struct {
	// NodeID is the broker's id: 1 for a lone one.
	NodeID int32
	// KafkaAddr is the host:port of the Kafka listener.
	KafkaAddr string
	// Listeners has the host:port of each further Kafka listener, by name. KafkaAddr stays
	// in plaintext, so with an authorizer the harness is User:ANONYMOUS.
	Listeners map[string]string
	// NativeAddr and AdminAddr are Penstock's other listeners. Kafka has neither.
	NativeAddr, AdminAddr string
	// DataDir holds the partition directories.
	DataDir string
	// StartupTime runs from the latest exec to the first Metadata answer.
	StartupTime time.Duration

	name          string
	argv          []string
	cleanExitCode int // after SIGTERM
	child         *Child
	launched      time.Time
	output        tail
}

// PID returns the id of the latest process.
func (p *Process) PID() int { return p.child.PID() }

// Output returns the end of what the broker has printed, over all its starts.
func (p *Process) Output() string { return p.output.String() }

// Running reports whether the latest process has yet to exit.
func (p *Process) Running() bool { return p.child.Running() }

// Outcome says how the latest process ended, once it has.
func (p *Process) Outcome() string {
	<-p.child.exited
	return p.child.cmd.ProcessState.String()
}

// Signal sends sig to the latest process unless it has exited.
func (p *Process) Signal(sig os.Signal) { p.child.Signal(sig) }

// Kill is kill -9. It returns once the process is gone, and does nothing if it already was.
func (p *Process) Kill() { p.child.Kill() }

// Stop sends SIGTERM and waits. Anything but a clean exit is an error.
func (p *Process) Stop() error {
	p.child.Signal(syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	state, err := p.child.Wait(ctx)
	if err != nil {
		return fmt.Errorf("%s was still running %s after SIGTERM:\n%s", p.name, stopTimeout, p.Output())
	}
	if state.ExitCode() != p.cleanExitCode {
		return fmt.Errorf("%s stopped with %s:\n%s", p.name, state, p.Output())
	}
	return nil
}

// Restart kills the process if it still runs, starts it again and returns once
// it answers a Metadata request. The context bounds the start, not the life.
func (p *Process) Restart(ctx context.Context) error {
	if err := p.Relaunch(); err != nil {
		return err
	}
	return p.await(ctx, 1)
}

// Relaunch is Restart without the wait, for a broker that may find no quorum.
func (p *Process) Relaunch() error {
	if p.child != nil {
		p.Kill()
	}
	if err := os.MkdirAll(p.DataDir, 0o750); err != nil {
		return err
	}
	cmd := Command(p.argv...)
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	p.launched = time.Now()
	child, err := StartChild(cmd)
	if err == nil {
		p.child = child
	}
	return err
}

// await kills the process unless it comes to list that many live brokers.
func (p *Process) await(ctx context.Context, brokers int) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := awaitMetadata(ctx, p.KafkaAddr, brokers, p.child); err != nil {
		p.Kill()
		return fmt.Errorf("start %s %d: %w:\n%s", p.name, p.NodeID, err, p.Output())
	}
	p.StartupTime = time.Since(p.launched)
	return nil
}
