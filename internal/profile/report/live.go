package report

import (
	"cmp"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// The alternate screen, without a cursor and without wrapping.
	takeScreen    = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	restoreScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home          = "\x1b[H"
	clearLine     = "\x1b[2K"
	clearBelow    = "\x1b[J"
)

// Live shows a profile on a terminal while it runs. It follows the window's size
// and gives the terminal back during Ctrl-Z. Its owner must catch the signals
// that end the process, and call Close.
type Live struct {
	terminal *os.File // nil if there is none, and Live does nothing
	signals  chan os.Signal
	watching sync.WaitGroup

	mu     sync.Mutex
	view   *view
	taken  bool
	closed bool
}

// StartLive returns a view that draws on w, if that is a terminal that can be drawn on.
func StartLive(w io.Writer) *Live {
	l := &Live{}
	file, isFile := w.(*os.File)
	if !isFile || os.Getenv("TERM") == "dumb" {
		return l
	}
	if _, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ); err != nil {
		return l
	}
	l.terminal, l.signals = file, make(chan os.Signal, 4)
	signal.Notify(l.signals, unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT)
	l.watching.Go(l.watch)
	return l
}

// Update draws a report, which it does not keep.
func (l *Live) Update(r *Report) {
	if l.terminal == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.view = newView(r)
	l.draw()
}

// Close leaves the terminal as it was found. It may be called again.
func (l *Live) Close() {
	l.mu.Lock()
	if l.terminal != nil && !l.closed {
		l.closed = true
		l.restore()
		signal.Stop(l.signals)
		close(l.signals)
	}
	l.mu.Unlock()
	l.watching.Wait()
}

func (l *Live) watch() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for received := range l.signals {
		l.mu.Lock()
		if received == unix.SIGTSTP {
			l.restore()
			// To this thread, so that it has stopped before anything can draw again.
			_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGSTOP) // a process may always signal itself
		} else {
			l.draw()
		}
		l.mu.Unlock()
	}
}

func (l *Live) draw() {
	if l.closed || l.view == nil || l.inBackground() {
		return
	}
	size, err := unix.IoctlGetWinsize(int(l.terminal.Fd()), unix.TIOCGWINSZ)
	if err != nil {
		return
	}
	// A serial line reports no size.
	lines := l.view.screen(cmp.Or(int(size.Col), textColumns), cmp.Or(int(size.Row), 24))
	frame := home + clearLine + strings.Join(lines, "\r\n"+clearLine) + clearBelow
	if !l.taken {
		frame, l.taken = takeScreen+frame, true
	}
	_, _ = l.terminal.WriteString(frame) // the profile goes on without its terminal
}

// inBackground reports whether the terminal belongs to another job just now.
func (l *Live) inBackground() bool {
	foreground, err := unix.IoctlGetUint32(int(l.terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && int(foreground) != unix.Getpgrp()
}

func (l *Live) restore() {
	if l.taken {
		l.taken = false
		_, _ = l.terminal.WriteString(restoreScreen) // as in draw
	}
}
