package main

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/report"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/uring"
)

const (
	penstockName = "Penstock"

	// penstockDeferral covers one more turn of Penstock's background sync, which runs about once a second.
	penstockDeferral = 1200 * time.Millisecond
)

func penstockEntrant(count int) entrant { return brokerEntrant(penstockName, count, preparePenstock) }

// epollEntrant is Penstock on the back end that it does not choose by itself.
func epollEntrant() entrant {
	const name = "on-epoll"
	return brokerEntrant(name, 1, func(ctx context.Context, v *venue, count int) (*broker, error) {
		about := "Penstock with `--io epoll`, where by default it runs on io_uring"
		if err := uring.Check(); err != nil {
			about = fmt.Sprintf("The same as Penstock, since io_uring is unavailable: %v", err)
		}
		b, err := preparePenstock(ctx, v, count)
		if err == nil {
			b.setup = []report.Fact{{Name: name, Value: about}}
		}
		return b, err
	}).under(func(o *options) { o.penstockArgs = slices.Concat(o.penstockArgs, []string{"--io", "epoll"}) })
}

func preparePenstock(ctx context.Context, v *venue, count int) (*broker, error) {
	binary := v.penstockBinary
	if binary == "" {
		var err error
		if binary, err = harness.BuildPenstock(ctx); err != nil {
			return nil, err
		}
	}
	return penstockFrom(binary, v, count)
}

func penstockFrom(binary string, v *venue, count int) (*broker, error) {
	build, err := describeBuild(binary)
	if err != nil {
		return nil, err
	}
	changes := strings.Join(slices.Concat(assignments(v.penstockSettings), v.penstockArgs), " ")
	if changes == "" {
		changes = "default settings"
	}
	return &broker{
		parentDir: v.dataDir,
		deferral:  penstockDeferral,
		setup:     []report.Fact{{Name: penstockName, Value: build + ", " + changes}},
		launch: func(ctx context.Context, dataDir string) (harness.Cluster, error) {
			listeners, settings := v.secured(v.penstockSettings)
			return harness.StartPenstockCluster(ctx, harness.PenstockOptions{
				Binary: binary, DataDir: dataDir, Listeners: listeners, Settings: settings, Args: v.penstockArgs, Wrapper: v.pin,
			}.Nodes(count))
		},
	}, nil
}

func describeBuild(binary string) (string, error) {
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", err
	}
	revision, modified := "unknown", ""
	for _, setting := range info.Settings {
		switch {
		case setting.Key == "vcs.revision":
			revision = setting.Value
		case setting.Key == "vcs.modified" && setting.Value == "true":
			modified = " with changes"
		}
	}
	return fmt.Sprintf("commit %.10s%s, %s", revision, modified, info.GoVersion), nil
}
