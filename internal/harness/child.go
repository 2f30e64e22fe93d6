package harness

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Child is a process that the kernel kills when this one dies, however it dies.
type Child struct {
	cmd    *exec.Cmd
	exited chan struct{} // closed once cmd.ProcessState is set
}

// Command prepares argv for StartChild or Run.
func Command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = 5 * time.Second // a grandchild may hold the output pipes open
	return cmd
}

// StartChild starts a command made by Command.
func StartChild(cmd *exec.Cmd) (*Child, error) {
	child := &Child{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, so that
		// thread must live as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState has the outcome
			close(child.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return child, nil
}

// PID returns the process id.
func (c *Child) PID() int { return c.cmd.Process.Pid }

// Running reports whether the process has yet to exit.
func (c *Child) Running() bool {
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

// Signal sends sig unless the process has exited.
func (c *Child) Signal(sig os.Signal) { _ = c.cmd.Process.Signal(sig) }

// Kill sends SIGKILL and returns once the process is gone.
func (c *Child) Kill() {
	c.Signal(syscall.SIGKILL)
	<-c.exited
}

// Wait returns how the process exited. If ctx ends first, it kills the process
// and returns the context's error.
func (c *Child) Wait(ctx context.Context) (*os.ProcessState, error) {
	select {
	case <-c.exited:
		return c.cmd.ProcessState, nil
	case <-ctx.Done():
		c.Kill()
		return nil, ctx.Err()
	}
}

// Run runs a command made by Command to its end and returns what it printed on
// each stream. An exit status other than 0 is an error that quotes both.
func Run(ctx context.Context, cmd *exec.Cmd) (stdout, stderr string, err error) {
	var out bytes.Buffer
	var diagnostics tail
	cmd.Stdout, cmd.Stderr = &out, &diagnostics
	child, err := StartChild(cmd)
	if err != nil {
		return "", "", err
	}
	state, err := child.Wait(ctx)
	if err == nil && !state.Success() {
		err = &exec.ExitError{ProcessState: state}
	}
	stdout, stderr = out.String(), diagnostics.String()
	if err != nil {
		const quotedBytes = 4 << 10
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(cmd.Args, " "), err, stdout[max(0, len(stdout)-quotedBytes):], stderr)
	}
	return stdout, stderr, err
}

// tailBytes holds a full goroutine dump, yet bounds a process that logs for hours.
const tailBytes = 1 << 20

// tail keeps at least the last tailBytes written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	if len(t.text) > 2*tailBytes {
		t.text = append(t.text[:0], t.text[len(t.text)-tailBytes:]...)
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
