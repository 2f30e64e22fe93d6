package drive

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/host"
)

// Cost is what this process has used.
type Cost struct {
	Elapsed, CPU time.Duration
	Allocations  int64
	// These count all read and write calls, which under load are those on sockets.
	ReceivedBytes, SentBytes int64
}

var began = time.Now()

func costSoFar() (Cost, error) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	cpu, cpuErr := host.CPUTime(os.Getpid())
	io, ioErr := os.ReadFile("/proc/self/io")
	cost := Cost{Elapsed: time.Since(began), CPU: cpu, Allocations: int64(memory.Mallocs)}
	_, scanErr := fmt.Sscanf(string(io), "rchar: %d\nwchar: %d", &cost.ReceivedBytes, &cost.SentBytes)
	return cost, errors.Join(cpuErr, ioErr, scanErr)
}

// meter returns the cost of work, which does not inherit the garbage of what came before.
func meter(work func() error) (Cost, error) {
	runtime.GC()
	before, beforeErr := costSoFar()
	err := work()
	after, afterErr := costSoFar()
	return Cost{
		Elapsed: after.Elapsed - before.Elapsed, CPU: after.CPU - before.CPU, Allocations: after.Allocations - before.Allocations,
		ReceivedBytes: after.ReceivedBytes - before.ReceivedBytes, SentBytes: after.SentBytes - before.SentBytes,
	}, errors.Join(err, beforeErr, afterErr)
}
