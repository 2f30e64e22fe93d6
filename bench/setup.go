package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/host"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

// measure runs the sections. After a failure it returns the rows that were finished, too.
func measure(ctx context.Context, chosen []section, o *options) (results []report.Section, err error) {
	cpus, err := host.UsableCPUs()
	if err != nil {
		return nil, err
	}
	if len(cpus) < 2 {
		return nil, errors.New("two CPUs are needed: one for the server and one for the load")
	}
	// The first CPU tends to get the interrupts, and the load minds them least.
	loadCPU, serverCPU := cpus[0], cpus[len(cpus)-1]

	v := &venue{options: o, pin: []string{"taskset", "--cpu-list", strconv.Itoa(serverCPU)}, serverCPU: serverCPU, loadCPU: loadCPU}
	parentDir, err := filepath.Abs(o.dir)
	if err != nil {
		return nil, err
	}
	if v.dataDir, err = os.MkdirTemp(parentDir, "penstock-bench-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(v.dataDir)) }()

	facts, err := conditions(v)
	if err != nil {
		return nil, err
	}
	runners := make([]*runner, len(chosen))
	for i, s := range chosen {
		if runners[i], err = newRunner(ctx, s, v, os.Stderr); err != nil {
			return nil, err
		}
	}
	runtime.GOMAXPROCS(1)
	if err := host.PinSelf(loadCPU); err != nil {
		return nil, err
	}
	for _, r := range runners {
		result, err := r.run(ctx, facts)
		if len(result.Rows) > 0 {
			results = append(results, result)
		}
		if err != nil {
			return results, err
		}
	}
	return results, nil
}

func conditions(v *venue) ([]report.Fact, error) {
	hardware, hardwareErr := host.Hardware()
	kernel, kernelErr := host.Kernel()
	filesystem, filesystemErr := host.Filesystem(v.dataDir)
	congestion, congestionErr := host.CongestionControl()
	return []report.Fact{
		{Name: "Date", Value: time.Now().UTC().Format(time.DateOnly)},
		{Name: "Hardware", Value: hardware},
		{Name: "System", Value: kernel + ", " + filesystem + ", loopback TCP with " + congestion},
		{Name: "Runs", Value: fmt.Sprintf("%d each, of at most %v and %d MiB written; server on CPU %d, load on CPU %d",
			v.runs, v.duration, v.maxMiB, v.serverCPU, v.loadCPU)},
	}, errors.Join(hardwareErr, kernelErr, filesystemErr, congestionErr)
}
