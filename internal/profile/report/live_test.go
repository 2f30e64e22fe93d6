package report

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

const asProfiler = "PENSTOCK_TEST_LIVE_VIEW"

func TestMain(m *testing.M) {
	if os.Getenv(asProfiler) == "" {
		m.Run()
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	live := StartLive(os.Stdout)
	live.Update(busy())
	<-ctx.Done()
	live.Close()
	live.Close()
	fmt.Print("the report")
}

// terminal is the user's end of a pseudo-terminal.
type terminal struct {
	*testing.T
	user, program *os.File
	unread        []byte
}

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func openTerminal(t *testing.T) *terminal {
	fd := must[int](t)(unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
	if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	path := fmt.Sprintf("/dev/pts/%d", must[uint32](t)(unix.IoctlGetUint32(fd, unix.TIOCGPTN)))
	term := &terminal{T: t, user: os.NewFile(uintptr(fd), "ptmx"), program: must[*os.File](t)(os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0))}
	t.Cleanup(func() { _, _ = term.user.Close(), term.program.Close() })
	_ = term.user.SetDeadline(time.Now().Add(time.Minute))
	return term
}

func (t *terminal) resize(columns, rows uint16) {
	if err := unix.IoctlSetWinsize(int(t.program.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}); err != nil {
		t.Fatal(err)
	}
}

func (t *terminal) readThrough(end string) string {
	t.Helper()
	for {
		if before, after, found := bytes.Cut(t.unread, []byte(end)); found {
			t.unread = after
			return string(before)
		}
		buffer := make([]byte, 4096)
		n, err := t.user.Read(buffer)
		if err != nil {
			t.Fatalf("%q did not come after %q: %v", end, t.unread, err)
		}
		t.unread = append(t.unread, buffer[:n]...)
	}
}

func (t *terminal) wantFrame(columns, leastRows, rows int) {
	t.Helper()
	t.readThrough(home)
	frame := strings.NewReplacer(bold, "", normal, "", clearLine, "", "\r", "").Replace(t.readThrough(clearBelow))
	lines := strings.Split(frame, "\n")
	for _, line := range lines {
		if utf8.RuneCountInString(line) > columns {
			t.Errorf("%q does not fit %d columns", line, columns)
		}
	}
	if len(lines) < leastRows || len(lines) > rows || !strings.Contains(frame, "kafka Produce") {
		t.Errorf("for %d rows the frame is:\n%s", rows, frame)
	}
}

func TestTheLiveViewFollowsItsTerminal(t *testing.T) {
	term := openTerminal(t)
	term.resize(80, 24)
	profiler := exec.CommandContext(t.Context(), os.Args[0])
	profiler.Env = append(os.Environ(), asProfiler+"=1", "TERM=xterm")
	profiler.Stdin, profiler.Stdout, profiler.Stderr = term.program, term.program, term.program
	profiler.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := profiler.Start(); err != nil {
		t.Fatal(err)
	}
	term.readThrough(takeScreen)
	term.wantFrame(80, 18, 24)
	term.resize(40, 60)
	term.wantFrame(40, 50, 60)

	must[int](t)(term.user.WriteString("\x1a")) // Ctrl-Z
	term.readThrough(restoreScreen)
	var status unix.WaitStatus
	if must[int](t)(unix.Wait4(profiler.Process.Pid, &status, unix.WUNTRACED, nil)); !status.Stopped() {
		t.Fatalf("after Ctrl-Z the status is %v", status)
	}
	_ = profiler.Process.Signal(unix.SIGCONT)
	term.readThrough(takeScreen)
	term.wantFrame(40, 50, 60)

	must[int](t)(term.user.WriteString("\x03")) // Ctrl-C
	if last := term.readThrough("the report"); !strings.HasSuffix(last, restoreScreen) || strings.Count(last, restoreScreen) != 1 {
		t.Errorf("the view ended with %q", last)
	}
	if err := profiler.Wait(); err != nil {
		t.Error(err)
	}
}

func TestNothingIsDrawnOnAFile(t *testing.T) {
	file := must[*os.File](t)(os.Create(t.TempDir() + "/out"))
	defer file.Close()
	live := StartLive(file)
	live.Update(sample())
	live.Close()
	if written := must[[]byte](t)(os.ReadFile(file.Name())); len(written) > 0 {
		t.Errorf("the file has %q", written)
	}
}

func TestTheScreenFitsAnyWindow(t *testing.T) {
	v := newView(busy())
	for rows := 1; rows < 150; rows++ {
		if lines := v.screen(80, rows); len(lines) > rows || !strings.Contains(lines[len(lines)-1], "Ctrl-C") {
			t.Fatalf("%d rows get:\n%s", rows, strings.Join(lines, "\n"))
		}
	}
	if got := clip("ab注文注文", 7); got != "ab注文" {
		t.Errorf("wide characters are clipped to %q", got)
	}
}
