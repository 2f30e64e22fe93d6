// Package cleaner compacts a log by Kafka's rules: it decides when a pass is due
// and which records the pass keeps. docs/compaction.md describes both.
package cleaner

import (
	"errors"
	"math"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/segment"
)

// Never is a time, in Unix milliseconds, that does not come.
const Never = math.MaxInt64

var errStop = errors.New("the scan has gone far enough")

// Plan says whether a log needs a pass, and over which offsets.
type Plan struct {
	Due bool
	// Urgency orders the logs that are due. It is the dirty ratio, plus one for
	// a log that is past max.compaction.lag.ms.
	Urgency float64
	// ReviewMillis is the earliest that time alone can make a pass due.
	ReviewMillis int64

	// The pass learns the keys from dirtyOffset up to limitOffset, and cleans
	// everything below limitOffset.
	dirtyOffset, limitOffset int64
}

// assessment is a Plan in the making.
type assessment struct {
	Plan
	log       *segment.Log
	settings  *config.Topic
	nowMillis int64
}

// Assess plans a pass over the records below stableOffset. It rolls the active
// segment if that holds a record past max.compaction.lag.ms. It blocks.
func Assess(log *segment.Log, settings *config.Topic, stableOffset int64, now time.Time) (Plan, error) {
	cleaned := log.Cleaned()
	a := assessment{log: log, settings: settings, nowMillis: now.UnixMilli()}
	a.ReviewMillis, a.dirtyOffset = Never, max(cleaned.Offset, log.StartOffset())
	overdue, err := a.checkMaxLag()
	if err != nil {
		return Plan{}, err
	}
	cleanBytes, dirtyBytes := a.measure(stableOffset)
	a.Urgency = float64(dirtyBytes) / float64(max(cleanBytes+dirtyBytes, 1))
	switch {
	case dirtyBytes > 0 && overdue:
		a.Due, a.Urgency = true, a.Urgency+1
	case a.Urgency > settings.MinCleanableDirtyRatio:
		a.Due = true
	case cleaned.HorizonMillis > 0 && a.passed(cleaned.HorizonMillis):
		// Learning no keys finds no more tombstones, so these passes do not beget one another.
		a.Due, a.limitOffset = true, a.dirtyOffset
	}
	return a.Plan, nil
}

// passed reports whether a time has come. If not, the plan is reviewed then.
func (a *assessment) passed(millis int64) bool {
	if millis > a.nowMillis {
		a.ReviewMillis = min(a.ReviewMillis, millis)
	}
	return millis <= a.nowMillis
}

func after(millis int64, wait time.Duration) int64 {
	return min(millis, Never-wait.Milliseconds()) + wait.Milliseconds()
}

// checkMaxLag goes by the first dirty batch of each segment.
func (a *assessment) checkMaxLag() (overdue bool, err error) {
	if a.settings.MaxCompactionLag == math.MaxInt64 {
		return false, nil
	}
	extents := a.log.Extents()
	for i, extent := range extents {
		active := i == len(extents)-1
		if extent.SizeBytes == 0 || extent.EndOffset <= a.dirtyOffset || (overdue && !active) {
			continue
		}
		firstMillis := extent.LatestMillis
		err := a.log.Scan(max(extent.BaseOffset, a.dirtyOffset), extent.EndOffset, func(b batch.Batch) error {
			if b.MaxTimestamp() >= 0 {
				firstMillis = b.MaxTimestamp()
			}
			return errStop
		})
		if err != nil && !errors.Is(err, errStop) {
			return false, err
		}
		if a.passed(after(firstMillis, a.settings.MaxCompactionLag)) {
			if overdue = true; active {
				return true, a.log.Roll()
			}
		}
	}
	return overdue, nil
}

// measure moves limitOffset over the dirty segments that may be cleaned.
func (a *assessment) measure(stableOffset int64) (cleanBytes, dirtyBytes int64) {
	a.limitOffset = a.dirtyOffset
	extents := a.log.Extents()
	for _, extent := range extents[:max(len(extents)-1, 0)] {
		switch lag := a.settings.MinCompactionLag; {
		case extent.EndOffset <= a.dirtyOffset:
			cleanBytes += extent.SizeBytes
			continue
		case !extent.Sealed:
			a.ReviewMillis = a.nowMillis // it will be in a moment
		case extent.EndOffset <= stableOffset && (lag == 0 || a.passed(after(extent.LatestMillis, lag))):
			dirtyBytes, a.limitOffset = dirtyBytes+extent.SizeBytes, extent.EndOffset
			continue
		}
		break
	}
	return cleanBytes, dirtyBytes
}
