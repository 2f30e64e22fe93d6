package main

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

const (
	startReportInterval = 5 * time.Second
	// startGrace is how long systemd is asked to wait for the next report.
	startGrace = time.Minute
)

// tellSystemd does nothing unless the broker runs in a unit of Type=notify.
func tellSystemd(logger *slog.Logger, state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		logger.Warn("cannot notify systemd", "cause", err)
	}
}

// reportStarting puts off systemd's start timeout until end is called. Recovery and the
// wait for a quorum have no bound, and a broker that is killed in them only begins again.
func reportStarting(logger *slog.Logger, inCluster bool, interval time.Duration) (end func()) {
	work := "recovering the logs"
	if inCluster {
		work = "waiting for a quorum, or " + work
	}
	ctx, cancel := context.WithCancel(context.Background())
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for began := time.Now(); ; {
			tellSystemd(logger, fmt.Sprintf("STATUS=Starting for %v: %s\nEXTEND_TIMEOUT_USEC=%d", time.Since(began).Round(time.Second), work, startGrace.Microseconds()))
			select {
			case <-time.After(interval):
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		reporting.Wait()
	}
}
