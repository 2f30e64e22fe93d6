package main

import (
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestALongStartKeepsPuttingOffTheTimeout(t *testing.T) {
	path := filepath.Join(t.TempDir(), "n")
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("NOTIFY_SOCKET", path)
	defer reportStarting(slog.New(slog.DiscardHandler), true, time.Millisecond)()
	defer socket.Close() // first, in case a report waits for room

	_ = socket.SetReadDeadline(time.Now().Add(time.Minute))
	message := make([]byte, 1024)
	for range 3 {
		n, _, err := socket.ReadFrom(message)
		if got := string(message[:n]); err != nil || !strings.Contains(got, "waiting for a quorum") || !strings.HasSuffix(got, "\nEXTEND_TIMEOUT_USEC=60000000") {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}
