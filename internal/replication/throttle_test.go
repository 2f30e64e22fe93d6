package replication

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestAThrottleKeepsToItsRateWhateverIsFetched(t *testing.T) {
	const rate, period = 1 << 20, time.Minute
	random := rand.New(rand.NewPCG(1, 2))
	for _, largestBytes := range []int{100_000, 3 << 20} {
		var limit throttle
		var totalBytes int
		for now := time.Duration(0); now < period; now += throttleInterval {
			for taken := limit.take(1<<20, rate, now); taken > 0; taken = limit.take(1<<20, rate, now) {
				usedBytes := 1 + random.IntN(largestBytes)
				limit.settle(&taken, usedBytes)
				totalBytes += usedBytes
			}
		}
		if want := rate * int(period.Seconds()); totalBytes < want-rate || totalBytes > want+largestBytes {
			t.Errorf("answers of up to %d bytes came to %d, want about %d", largestBytes, totalBytes, want)
		}
	}
}
