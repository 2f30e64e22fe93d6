package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/mmap"
)

const maxVerifyAttempts = 5

// Report is what Verify found.
type Report struct {
	Segments    int
	Batches     int64 // the good ones
	SizeBytes   int64 // and their size
	StartOffset int64
	EndOffset   int64
	// Damage lists the first fault in each file that has one.
	Damage []*DamageError
	// TornTail, if set, is where an unsynced write stops short. It is not damage: either a broker is writing there
	// now, or the next Open will cut the log there.
	TornTail *DamageError
	// BadIndexes lists the index files that are missing or damaged. They cost no records: a log rebuilds them.
	BadIndexes []string
}

// Verify checks every batch of the log in dir. It only reads, and may run beside a broker that has the log open.
// Damage goes in the report; an error means that the check could not be made.
func Verify(dir string) (Report, error) {
	// Compaction may replace files between their listing and their check, so damage counts once it is seen again.
	var earlier []*DamageError
	for attempt := 1; ; attempt++ {
		report, err := verifyOnce(dir)
		same := slices.EqualFunc(report.Damage, earlier, func(a, b *DamageError) bool { return *a == *b })
		if err != nil || report.Damage == nil || same || attempt == maxVerifyAttempts {
			return report.Report, err
		}
		earlier = report.Damage
	}
}

// A verification is a report, and what a repair needs to know besides.
type verification struct {
	Report
	survey      *survey
	gapLimit    int64
	unsound     map[int64]int64           // the synced bytes of each segment that is damaged or missing, by base offset
	rightEpochs map[int64]map[int64]int32 // by base offset and position
	stamps      [2]stamp                  // of the last two batches, the later first
}

func verifyOnce(dir string) (*verification, error) {
	v := &verification{unsound: map[int64]int64{}, rightEpochs: map[int64]map[int64]int32{}}
	found, err := takeSurvey(dir)
	if err != nil {
		return v, err
	}
	v.survey, v.gapLimit, v.StartOffset, v.EndOffset = found, found.notes[gapsNote].offset, found.startOffset(), found.startOffset()
	v.noteMissing(found.checkPointExists(dir))
	for i := 0; i < len(found.segments) && v.TornTail == nil; i++ {
		err := withFile(found.fileOf(found.segments[i]), os.O_RDONLY, func(data *mmap.File) error { return v.check(i, data) })
		if ignoreMissing(err) != nil { // retention may have taken it since the listing
			return v, err
		}
	}
	return v, nil
}

func (v *verification) check(i int, data *mmap.File) error {
	fileBytes, err := data.SizeBytes()
	if err != nil {
		return err
	}
	found, s := v.survey, v.survey.segments[i]
	end, scanErr := s.scan(data, 0, scanLimit(fileBytes), func(at boundary, b batch.Batch) error {
		v.Batches++
		v.checkEpoch(s, at, b)
		return nil
	})
	v.Segments++
	v.SizeBytes += end.positionBytes()
	v.EndOffset = s.offsetAt(end)
	how, err := found.judge(i, data, end, fileBytes, scanErr)
	switch {
	case asDamage(err) != nil:
		v.noteDamage(s.baseOffset, err)
		v.unsound[s.baseOffset] = found.syncedBytes(i)
	case err != nil:
		return err
	case how == endsTorn:
		v.TornTail = asDamage(s.stopCause(end, scanErr))
	}
	_, err = found.trustedFooter(i, fileBytes)
	v.noteMissing(err)
	return v.checkIndex(i)
}

// checkIndex lists an index that lacks what its footer or the checkpoint says was written to it.
func (v *verification) checkIndex(i int) error {
	s, seal, point := v.survey.segments[i], v.survey.footers[i], v.survey.latest.point
	entries, err := s.readIndex(scanLimit(maxSpan))
	var bad bool
	switch {
	case seal != nil:
		bad = len(entries) != seal.entryCount
	case s.baseOffset == point.baseOffset:
		bad = int64(len(entries)) < point.indexEntries
	default:
		bad = !v.survey.isLast(i) && v.survey.wasSynced(i)
	}
	if bad {
		v.BadIndexes = append(v.BadIndexes, s.path(indexSuffix))
	}
	return err
}

// noteDamage keeps the first fault of each file.
func (v *verification) noteDamage(baseOffset int64, err error) {
	if _, known := v.unsound[baseOffset]; !known {
		v.Damage, v.unsound[baseOffset] = append(v.Damage, asDamage(err)), 0
	}
}

// noteMissing records a missing segment, unless a running broker has made it since the listing.
func (v *verification) noteMissing(err error) {
	if damage := asDamage(err); damage != nil {
		if _, err := os.Stat(damage.File); errors.Is(err, fs.ErrNotExist) {
			baseOffset, _ := parseName(filepath.Base(damage.File), logSuffix)
			v.noteDamage(baseOffset, damage)
		}
	}
}

// baseOffsetAfter returns where the next segment starts, whether its file is there or missing.
func (v *verification) baseOffsetAfter(baseOffset int64) (next int64, found bool) {
	all := slices.Collect(maps.Keys(v.unsound))
	for _, s := range v.survey.segments {
		all = append(all, s.baseOffset)
	}
	if later := slices.DeleteFunc(all, func(other int64) bool { return other <= baseOffset }); len(later) > 0 {
		return slices.Min(later), true
	}
	return 0, false
}

// ScanFile visits each batch of one .log file, checked in full and valid only during the call. It only reads.
// Gaps and reserved space at the end are no error. Anything else that is not a batch ends the scan with a *DamageError;
// Verify can tell whether that is merely a write in progress.
func ScanFile(path string, visit func(positionBytes int64, b batch.Batch) error) error {
	baseOffset, ok := parseName(filepath.Base(path), logSuffix)
	if !ok {
		return fmt.Errorf("%s is not a segment: its name must be %d digits and %s", path, nameDigits, logSuffix)
	}
	return withFile(path, os.O_RDONLY, func(data *mmap.File) error {
		fileBytes, err := data.SizeBytes()
		if err != nil {
			return err
		}
		var visitErr error
		s := newSegment(filepath.Dir(path), baseOffset)
		s.gapLimit.Store(maxOffset)
		end, scanErr := s.scan(data, 0, scanLimit(fileBytes), func(at boundary, b batch.Batch) error {
			visitErr = visit(at.positionBytes(), b)
			return visitErr
		})
		if visitErr != nil || asDamage(scanErr) == nil {
			return scanErr
		}
		if blank, err := zeroFrom(data, end.positionBytes(), fileBytes); err != nil || blank {
			return err
		}
		return scanErr
	})
}
