package broker

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/quota"
)

// maxConnectionDelay is Kafka's: a connection that would have to wait longer for its address's quota is closed.
const maxConnectionDelay = time.Second

// Allowance remembers a caller's quotas until they, or its client id, change. It belongs to one reactor.
type Allowance struct {
	version  uint64
	clientID string
	gauges   *quota.Gauges
}

// Gauges returns the caller's quotas, or nil if it has none. The result never changes, and any goroutine may use it.
func (c *Caller) Gauges(clientID []byte, a *Allowance) *quota.Gauges {
	table := c.broker.newest.Load().Quotas
	if table == nil {
		return nil
	}
	if a.version != table.Version() || a.clientID != string(clientID) {
		*a = Allowance{version: table.Version(), clientID: string(clientID)}
		if gauges := c.broker.meters.Gauges(table, c.User(), a.clientID); gauges != (quota.Gauges{}) {
			a.gauges = &gauges
		}
	}
	return a.gauges
}

// Arrive counts a new connection against its address's quota, and returns how long it must wait before it is read.
func (c *Caller) Arrive() (time.Duration, error) {
	table := c.broker.newest.Load().Quotas
	if table == nil {
		return 0, nil
	}
	gauge, now := c.broker.meters.ConnectionGauge(table, c.address), time.Now()
	delay := gauge.Use(1, now)
	if delay > maxConnectionDelay {
		gauge.Use(-1, now)
		return 0, errcode.New(errcode.ThrottlingQuotaExceeded, "the address is over its connection_creation_rate")
	}
	return delay, nil
}

// NoteThrottled counts time for which a quota holds a connection back.
func (c *Caller) NoteThrottled(delay time.Duration) {
	c.broker.access.throttledMillis.Add(uint64(max(delay.Milliseconds(), 0)))
}

// A measured request keeps its thread even while it waits, and Go ends a process that has 10,000 threads.
// Requests beyond maxPinnedThreads are charged the time that they took, up to unmeasuredCost.
const (
	maxPinnedThreads = 32
	unmeasuredCost   = time.Millisecond
)

var pinnedThreads atomic.Int32

// Metered runs a control request and charges its CPU time, so that waiting for a rebalance or the controller is free.
// It returns how long the caller must be held back. A request that parks is not measured, as it would hold a thread meanwhile.
func Metered(gauges *quota.Gauges, parks bool, run func()) time.Duration {
	if gauges == nil || parks || !gauges[quota.Requests].Limited() {
		run()
		return 0
	}
	if pinnedThreads.Add(1) > maxPinnedThreads {
		pinnedThreads.Add(-1)
		began := time.Now()
		run()
		return gauges[quota.Requests].UseTime(min(time.Since(began), unmeasuredCost), time.Now())
	}
	defer pinnedThreads.Add(-1)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := threadTime()
	run()
	return gauges[quota.Requests].UseTime(threadTime()-began, time.Now())
}

func threadTime() time.Duration {
	var spent unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &spent) // every Linux has this clock
	return time.Duration(spent.Nano())
}
