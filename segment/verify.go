package segment

import (
	"errors"
	"fmt"
	"io/fs"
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
			return report, err
		}
		earlier = report.Damage
	}
}

func verifyOnce(dir string) (Report, error) {
	found, err := takeSurvey(dir)
	if err != nil {
		return Report{}, err
	}
	report := Report{StartOffset: found.startOffset(), EndOffset: found.startOffset()}
	report.noteMissing(found.checkPointExists(dir))
	for i := 0; i < len(found.segments) && report.TornTail == nil; i++ {
		err := withFile(found.fileOf(found.segments[i]), os.O_RDONLY, func(data *mmap.File) error {
			return report.check(found, i, data)
		})
		if ignoreMissing(err) != nil { // retention may have taken it since the listing
			return report, err
		}
	}
	return report, nil
}

func (r *Report) check(found *survey, i int, data *mmap.File) error {
	fileBytes, err := data.SizeBytes()
	if err != nil {
		return err
	}
	s := found.segments[i]
	end, scanErr := s.scan(data, 0, scanLimit(fileBytes), func(boundary, batch.Batch) error {
		r.Batches++
		return nil
	})
	r.Segments++
	r.SizeBytes += end.positionBytes()
	r.EndOffset = s.offsetAt(end)
	how, err := found.judge(i, data, end, fileBytes, scanErr)
	switch damage := asDamage(err); {
	case damage != nil:
		r.Damage = append(r.Damage, damage)
	case err != nil:
		return err
	case how == endsTorn:
		r.TornTail = asDamage(s.stopCause(end, scanErr))
	}
	_, err = found.trustedFooter(i, fileBytes)
	r.noteMissing(err)
	return nil
}

// noteMissing records a missing segment, unless a running broker has made it since the listing.
func (r *Report) noteMissing(err error) {
	damage := asDamage(err)
	if damage == nil || len(r.Damage) > 0 && r.Damage[0].File == damage.File {
		return
	}
	if _, err := os.Stat(damage.File); errors.Is(err, fs.ErrNotExist) {
		r.Damage = append(r.Damage, damage)
	}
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
