package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

// loggedProgressInterval is the time between lines of progress that go to a file or pipe.
const loggedProgressInterval = 10 * time.Second

// meter shows on standard error how far some work is. On a terminal it rewrites one line.
type meter struct {
	cmd            *cobra.Command
	live           bool
	began, shownAt time.Time
	firstBytes     int64 // copied before the command began
}

func newMeter(cmd *cobra.Command) *meter {
	return &meter{cmd: cmd, live: isTerminal(cmd.ErrOrStderr())}
}

func (m *meter) show(done, partitions int, copiedBytes, allBytes int64) {
	now := time.Now()
	if m.began.IsZero() {
		m.began, m.firstBytes = now, copiedBytes
	}
	line := fmt.Sprintf("moved %d of %s, copied %s of %s", done, counted(partitions, "partition"), byteCount(copiedBytes), byteCount(allBytes))
	if seconds := now.Sub(m.began).Seconds(); seconds >= 1 && copiedBytes > m.firstBytes {
		speed := float64(copiedBytes-m.firstBytes) / seconds
		left := time.Duration(min(float64(allBytes-copiedBytes)/speed, 1e9)) * time.Second
		line += fmt.Sprintf(", %s/s, %v left", byteCount(int64(speed)), left)
	}
	m.showLine(line)
}

func (m *meter) showLine(line string) {
	switch now := time.Now(); {
	case m.live:
		_, _ = fmt.Fprint(m.cmd.ErrOrStderr(), "\r", line, "\x1b[K")
	case now.Sub(m.shownAt) >= loggedProgressInterval:
		m.shownAt = now
		notify(m.cmd, "%s", line)
	}
}

func (m *meter) close() {
	if m.live {
		_, _ = fmt.Fprint(m.cmd.ErrOrStderr(), "\r\x1b[K")
	}
}

// byteCount returns "512 B" or "1.5 MiB".
func byteCount(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprintf("%d B", bytes)
	}
	scaled, prefixes := float64(bytes)/1024, "KMGTPE"
	for ; scaled >= 1023.95; scaled /= 1024 {
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.1f %ciB", scaled, prefixes[0])
}
