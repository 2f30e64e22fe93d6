package partition

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sort"

	"github.com/penstock-broker/penstock/internal/datadir"
)

// The file of a partition's older aborted transactions, big-endian:
//
//	header: "PSAB" | version u32 | floor offset i64 | CRC-32C u32
//	entry:  producer id i64 | first offset i64 | marker offset i64 | stable offset i64 | CRC-32C u32
//
// Entries are synced before a checkpoint counts them. The file is opened for
// each use, so it holds no descriptor.
const (
	abortedFileName    = "aborted.index"
	abortedMagic       = "PSAB\x00\x00\x00\x01"
	abortedHeaderBytes = 20
	abortedEntryBytes  = 36
	// abortedReadEntries is how many entries a scan reads at a time.
	abortedReadEntries = 512
)

var (
	castagnoli        = crc32.MakeTable(crc32.Castagnoli)
	errAbortedDamaged = errors.New("is damaged; it is rebuilt if it is deleted while the broker is stopped")
)

func abortedPosition(index int64) int64 { return abortedHeaderBytes + index*abortedEntryBytes }

// appendSealed appends a prefix and some values, and then the CRC of both.
func appendSealed(out []byte, prefix string, values ...int64) []byte {
	start := len(out)
	out = append(out, prefix...)
	for _, value := range values {
		out = binary.BigEndian.AppendUint64(out, uint64(value))
	}
	return binary.BigEndian.AppendUint32(out, crc32.Checksum(out[start:], castagnoli))
}

func isSealed(b []byte) bool {
	end := len(b) - crc32.Size
	return crc32.Checksum(b[:end], castagnoli) == binary.BigEndian.Uint32(b[end:])
}

func int64At(b []byte, at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

// readAborted visits the entries from first up to end, until visit returns false.
func readAborted(file *os.File, first, end int64, visit func(abortedEntry) bool) error {
	buffer := make([]byte, min(end-first, abortedReadEntries)*abortedEntryBytes)
	for index := first; index < end; {
		chunk := buffer[:min(end-index, abortedReadEntries)*abortedEntryBytes]
		if _, err := file.ReadAt(chunk, abortedPosition(index)); errors.Is(err, io.EOF) {
			return fmt.Errorf("%s %w", file.Name(), errAbortedDamaged)
		} else if err != nil {
			return err
		}
		for ; len(chunk) > 0; chunk, index = chunk[abortedEntryBytes:], index+1 {
			if !isSealed(chunk[:abortedEntryBytes]) {
				return fmt.Errorf("%s %w", file.Name(), errAbortedDamaged)
			}
			if !visit(abortedEntry{AbortedTransaction{int64At(chunk, 0), int64At(chunk, 8), int64At(chunk, 16)}, int64At(chunk, 24)}) {
				return nil
			}
		}
	}
	return nil
}

func readMarkerOffset(file *os.File, index int64) (offset int64, err error) {
	err = readAborted(file, index, index+1, func(entry abortedEntry) bool {
		offset = entry.MarkerOffset
		return false
	})
	return offset, err
}

// searchAborted returns how many of the file's count entries have their marker below offset.
func searchAborted(file *os.File, count, offset int64) (below int64, err error) {
	below = int64(sort.Search(int(count), func(index int) bool {
		markerOffset, readErr := readMarkerOffset(file, int64(index))
		err = cmp.Or(err, readErr)
		return markerOffset >= offset
	}))
	return below, err
}

func withAbortedFile(path string, flag int, work func(*os.File) error) error {
	file, err := os.OpenFile(path, flag, 0o644)
	if err != nil {
		return err
	}
	return cmp.Or(work(file), file.Close())
}

func countAbortedBelow(path string, count, offset int64) (below int64, err error) {
	if count == 0 {
		return 0, nil
	}
	err = withAbortedFile(path, os.O_RDONLY, func(file *os.File) (err error) {
		below, err = searchAborted(file, count, offset)
		return err
	})
	return below, err
}

func scanAbortedFile(path string, count, fromOffset int64, visit func(abortedEntry) bool) error {
	return withAbortedFile(path, os.O_RDONLY, func(file *os.File) error {
		first, err := searchAborted(file, count, fromOffset)
		if err != nil {
			return err
		}
		return readAborted(file, first, count, visit)
	})
}

// extendAbortedFile stores entries after those that v knows of. It does not
// sync the directory: a file that is lost is rebuilt.
func extendAbortedFile(path string, v *abortedView, entries []abortedEntry) error {
	var out []byte
	positionBytes := abortedPosition(v.storedCount)
	if v.storedCount == 0 {
		out, positionBytes = appendSealed(nil, abortedMagic, v.floorOffset), 0
	}
	for _, entry := range entries {
		out = appendSealed(out, "", entry.ProducerID, entry.FirstOffset, entry.MarkerOffset, entry.stableOffset)
	}
	return withAbortedFile(path, os.O_WRONLY|os.O_CREATE, func(file *os.File) error {
		_, err := file.WriteAt(out, positionBytes)
		return cmp.Or(err, file.Sync())
	})
}

// replaceAbortedFile puts a file with the entries from first up to end in place of the old one.
func replaceAbortedFile(path string, floorOffset, first, end int64) error {
	temporary := path + ".new"
	err := withAbortedFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, func(file *os.File) error {
		_, err := file.Write(appendSealed(nil, abortedMagic, floorOffset))
		if err == nil && first < end {
			err = withAbortedFile(path, os.O_RDONLY, func(old *os.File) error {
				_, err := io.Copy(file, io.NewSectionReader(old, abortedPosition(first), (end-first)*abortedEntryBytes))
				return err
			})
		}
		return cmp.Or(err, file.Sync())
	})
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}

// cutAbortedFile drops a torn tail and the entries whose marker is at or after
// endOffset, and describes what is left.
func cutAbortedFile(path string, endOffset int64) (left abortedView, err error) {
	err = withAbortedFile(path, os.O_RDWR, func(file *os.File) error {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		header := make([]byte, abortedHeaderBytes)
		if _, err := file.ReadAt(header, 0); err != nil || string(header[:len(abortedMagic)]) != abortedMagic || !isSealed(header) {
			return errors.New("its header is unreadable")
		}
		left.floorOffset = int64At(header, len(abortedMagic))
		for left.storedCount = (info.Size() - abortedHeaderBytes) / abortedEntryBytes; left.storedCount > 0; left.storedCount-- {
			markerOffset, err := readMarkerOffset(file, left.storedCount-1)
			if err != nil && !errors.Is(err, errAbortedDamaged) {
				return err
			}
			if err == nil && markerOffset < endOffset {
				left.storedEnd = markerOffset + 1
				break
			}
		}
		if sizeBytes := abortedPosition(left.storedCount); sizeBytes < info.Size() {
			return cmp.Or(file.Truncate(sizeBytes), file.Sync())
		}
		return nil
	})
	return left, ignoreMissing(err)
}

func removeAbortedFile(path string) error { return ignoreMissing(os.Remove(path)) }

func syncParent(path string) error { return datadir.Sync(filepath.Dir(path)) }

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
