package segment

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"

	"github.com/penstock-broker/penstock/mmap"
)

// An index file, big-endian:
//
//	header  "PSIX" | version u32
//	entry   relative offset u32 | position u32 | largest earlier timestamp i64 | CRC u32     (any number)
//	footer  "SEAL" | version u32 | end: relative offset u32, position u32 | largest timestamp i64 |
//	        next segment's base offset i64 | entry count u32 | CRC u32                       (once sealed)
//
// Each entry has its own CRC because the file is extended without a sync: after a power cut, whatever prefix
// survived is used. The CRCs start from the base offset, so another segment's index does not pass.
const (
	indexHeader      = "PSIX\x00\x00\x00\x01"
	footerHeader     = "SEAL\x00\x00\x00\x01"
	crcBytes         = 4
	storedEntryBytes = indexEntryBytes + crcBytes
	footerBytes      = 40
)

var (
	bigEndian  = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A footer describes a sealed segment. It is written after the segment is synced, and so is proof of that.
type footer struct {
	end            boundary
	maxTimestamp   int64
	nextBaseOffset int64 // tells a lost segment from a gap that is meant
	entryCount     int
}

// appendCRC appends the CRC of dst[from:].
func appendCRC(dst []byte, from int, seed int64) []byte {
	return bigEndian.AppendUint32(dst, crc32.Update(uint32(seed), castagnoli, dst[from:]))
}

// endsInCRC reports whether appendCRC made record.
func endsInCRC(record []byte, seed int64) bool {
	body := record[:len(record)-crcBytes]
	return crc32.Update(uint32(seed), castagnoli, body) == bigEndian.Uint32(record[len(body):])
}

func appendInt64s(dst []byte, values ...int64) []byte {
	for _, value := range values {
		dst = bigEndian.AppendUint64(dst, uint64(value))
	}
	return dst
}

func int64At(src []byte, position int) int64 { return int64(bigEndian.Uint64(src[position:])) }

// indexFileBytes is the length of an index file of so many entries and no footer.
func indexFileBytes(entryCount int) int64 {
	if entryCount == 0 {
		return 0
	}
	return int64(len(indexHeader) + entryCount*storedEntryBytes)
}

// withFile opens a file for the length of one call.
func withFile(path string, flags int, use func(*mmap.File) error) error {
	file, err := mmap.Open(path, flags)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

// encodeIndex returns the bytes of the index file from entry number first on.
func (s *segment) encodeIndex(entries []indexEntry, first int) []byte {
	encoded := make([]byte, 0, len(indexHeader)+(len(entries)-first)*storedEntryBytes+footerBytes)
	if first == 0 {
		encoded = append(encoded, indexHeader...)
	}
	for _, entry := range entries[first:] {
		encoded = appendCRC(appendInt64s(encoded, int64(entry.at), entry.maxTimestamp), len(encoded), s.baseOffset)
	}
	return encoded
}

// extendIndexFile stores the first entryCount entries, which must describe synced bytes.
func (s *segment) extendIndexFile(f *File, entryCount int) error {
	first := f.storedEntries
	if entryCount <= first {
		return nil
	}
	err := withFile(s.path(indexSuffix), os.O_WRONLY|os.O_CREATE, func(file *mmap.File) error {
		return file.Write(s.encodeIndex(f.index.entries()[:entryCount], first), indexFileBytes(first))
	})
	if err == nil {
		f.storedEntries = entryCount
	}
	return err
}

// writeSealedIndex stores the whole index and its footer. It syncs them, since losing them costs a scan of the
// whole segment.
func (s *segment) writeSealedIndex(entries []indexEntry, nextBaseOffset int64) error {
	encoded := s.encodeIndex(entries, 0)
	footerStart := len(encoded)
	encoded = appendInt64s(append(encoded, footerHeader...), int64(s.loadEnd()), s.maxTimestamp.Load(), nextBaseOffset)
	encoded = appendCRC(bigEndian.AppendUint32(encoded, uint32(len(entries))), footerStart, s.baseOffset)
	return withFile(s.path(indexSuffix), os.O_WRONLY|os.O_CREATE, func(file *mmap.File) error {
		if err := file.Write(encoded, 0); err != nil {
			return err
		}
		if err := file.Truncate(int64(len(encoded))); err != nil {
			return err
		}
		return file.Sync()
	})
}

// readFooter returns nil if the index file is missing or does not end in a valid footer.
func (s *segment) readFooter() (*footer, error) {
	var record [footerBytes]byte
	err := withFile(s.path(indexSuffix), os.O_RDONLY, func(file *mmap.File) error {
		sizeBytes, err := file.SizeBytes()
		if err != nil || sizeBytes < footerBytes {
			return err
		}
		return file.Read(record[:], sizeBytes-footerBytes)
	})
	if err != nil || string(record[:len(footerHeader)]) != footerHeader || !endsInCRC(record[:], s.baseOffset) {
		return nil, ignoreMissing(err)
	}
	return &footer{
		end:            boundary(int64At(record[:], 8)),
		maxTimestamp:   int64At(record[:], 16),
		nextBaseOffset: int64At(record[:], 24),
		entryCount:     int(bigEndian.Uint32(record[32:])),
	}, nil
}

// readIndex returns the leading entries of the index file that are intact and lie within limit.
func (s *segment) readIndex(limit boundary) ([]indexEntry, error) {
	encoded, err := os.ReadFile(s.path(indexSuffix))
	if err != nil || len(encoded) < len(indexHeader) || string(encoded[:len(indexHeader)]) != indexHeader {
		return nil, ignoreMissing(err)
	}
	entries := make([]indexEntry, 0, len(encoded)/storedEntryBytes)
	var previous boundary
	for rest := encoded[len(indexHeader):]; len(rest) >= storedEntryBytes; rest = rest[storedEntryBytes:] {
		at := boundary(int64At(rest, 0))
		if !endsInCRC(rest[:storedEntryBytes], s.baseOffset) || at == previous || !previous.within(at) || !at.within(limit) {
			break
		}
		entries, previous = append(entries, indexEntry{at, int64At(rest, 8)}), at
	}
	return entries, nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
