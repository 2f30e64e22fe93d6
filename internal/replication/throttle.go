package replication

import (
	"math"
	"sync"
	"time"
)

const (
	// throttleInterval is how often throttled partitions get a turn.
	throttleInterval = 20 * time.Millisecond
	// A throttle saves up, and lets one fetch take, a tenth of a second's bytes.
	burstsPerSecond = 10
	minBurstBytes   = 4 << 10
	unthrottled     = math.MaxInt64
)

// throttle limits the bytes that all connections copy in one direction. It can
// run into debt, since a fetch brings at least one batch.
type throttle struct {
	mu          sync.Mutex
	creditBytes float64
	creditedAt  time.Duration
}

func burstBytes(bytesPerSecond int64) int {
	return int(min(max(bytesPerSecond/burstsPerSecond, minBurstBytes), math.MaxInt32))
}

// take charges for up to wantBytes, and returns how many; 0 means not now.
func (t *throttle) take(wantBytes int, bytesPerSecond int64, now time.Duration) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	burst := burstBytes(bytesPerSecond)
	t.creditBytes = min(t.creditBytes+float64(bytesPerSecond)*max(now-t.creditedAt, 0).Seconds(), float64(burst))
	if t.creditedAt = max(now, t.creditedAt); t.creditBytes <= 0 || bytesPerSecond == 0 {
		return 0
	}
	takenBytes := min(wantBytes, burst)
	t.creditBytes -= float64(takenBytes)
	return takenBytes
}

// settle corrects a charge once the real size is known.
func (t *throttle) settle(takenBytes *int, usedBytes int) {
	if *takenBytes == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.creditBytes += float64(*takenBytes - usedBytes)
	*takenBytes = 0
}
