package partition

import (
	"bufio"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/penstock-broker/penstock/segment"
)

// VerifyAborted checks the index of aborted transactions in a partition's directory. A start rebuilds one whose
// header or end is bad, so only a bad entry before a good one is damage. It only reads.
func VerifyAborted(dir string) (damage *segment.DamageError, err error) {
	path := filepath.Join(dir, abortedFileName)
	err = withAbortedFile(path, os.O_RDONLY, func(file *os.File) error {
		entries := bufio.NewReader(io.NewSectionReader(file, abortedHeaderBytes, math.MaxInt64-abortedHeaderBytes))
		var entry [abortedEntryBytes]byte
		for index, firstBad := int64(0), int64(-1); damage == nil; index++ {
			switch _, err := io.ReadFull(entries, entry[:]); {
			case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
				return nil
			case err != nil:
				return err
			case firstBad < 0 && !isSealed(entry[:]):
				firstBad = index
			case firstBad >= 0 && isSealed(entry[:]):
				damage = &segment.DamageError{File: path, PositionBytes: abortedPosition(firstBad), Cause: "an entry fails its checksum"}
			}
		}
		return nil
	})
	return damage, ignoreMissing(err)
}

// RepairAborted removes a damaged index of aborted transactions, which the next start rebuilds from the log, and
// returns what was wrong with it. The partition must not be open.
func RepairAborted(dir string) (*segment.DamageError, error) {
	damage, err := VerifyAborted(dir)
	if damage == nil || err != nil {
		return nil, err
	}
	return damage, errors.Join(removeAbortedFile(damage.File), syncParent(damage.File))
}
