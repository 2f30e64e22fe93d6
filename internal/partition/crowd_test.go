package partition

import (
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/config"
)

func appendToEach(t *testing.T, valueBytes int, partitions ...*Partition) {
	for _, p := range partitions {
		var b batch.Builder
		b.Add(&batch.Record{Value: make([]byte, valueBytes)})
		if _, err := p.AppendInternal(b.Finish(batch.Options{})); err != nil {
			t.Fatal(err)
		}
	}
}

func TestACrowdSharesItsSyncsAndStillGetsItsCheckpoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const extra = 100
		store := newTestStore(t, t.TempDir(), 0)
		defer store.Close()
		var shared atomic.Int32
		var failing atomic.Bool
		store.crowd.syncAll = func() error {
			if shared.Add(1); failing.Load() {
				return errors.New("a write has failed somewhere")
			}
			return nil
		}
		settings := &config.Topic{MaxMessageBytes: 1 << 20, SegmentBytes: 1 << 30, FlushMessages: math.MaxInt64, FlushInterval: time.Hour}
		all := make([]*Partition, crowdSize+extra)
		for i := range all {
			all[i] = store.Open(ID{Topic: "t", Index: int32(i)}, settings, alone)
			defer all[i].Delete()
		}
		after := func(d time.Duration) (unsynced int) {
			time.Sleep(d) // in the bubble's time
			synctest.Wait()
			for _, p := range all {
				if p.log.Load().NeedsCheckpoint() {
					unsynced++
				}
			}
			return unsynced
		}

		appendToEach(t, 1, all...)
		busy := all[len(all)-1]
		appendToEach(t, maxPostponedBytes, busy)
		if left := after(checkpointInterval); shared.Load() != 1 || left < extra/2 || left >= extra || busy.log.Load().NeedsCheckpoint() {
			t.Errorf("after the interval there were %d shared syncs, and %d logs had no checkpoint", shared.Load(), left)
		}
		if after(3 * checkpointInterval); shared.Load() != 4 {
			t.Errorf("four intervals had %d shared syncs", shared.Load())
		}
		if left := after(maxPostponement); left != 0 || store.crowd.due.Load() != 0 {
			t.Errorf("in the end %d logs had no checkpoint, and %d counted as due", left, store.crowd.due.Load())
		}
		before := shared.Load()
		appendToEach(t, 1, all[:crowdSize]...)
		if left := after(checkpointInterval); left != 0 || shared.Load() != before {
			t.Errorf("without a crowd, %d logs had no checkpoint after %d shared syncs", left, shared.Load()-before)
		}

		failing.Store(true)
		appendToEach(t, 1, all...)
		if left := after(checkpointInterval); left != 0 {
			t.Errorf("after a shared sync had failed, %d logs did not sync themselves", left)
		}
	})
}
