package segment

import (
	"bytes"
	"os"
	"testing"
)

// These targets give each input a right checksum too, or the fuzzer would never get past it.

func FuzzCheckpoint(f *testing.F) {
	f.Add((&checkpoint{3, 1, recoveryPoint{10, makeBoundary(2, 200), 5, 4, 1}}).encode([]byte("state")), true)
	f.Add([]byte{}, false)
	f.Fuzz(func(t *testing.T, encoded []byte, sealed bool) {
		if encoded = bytes.Clone(encoded); sealed && len(encoded) >= checkpointHeaderBytes {
			appendCRC(encoded[:checkpointHeaderBytes-crcBytes], 0, 0)
		}
		var all checkpoints
		if all.add("checkpoint", encoded) != nil || all.replay.sequence == 0 {
			return
		}
		if again := all.replay.encode(all.snapshot); !bytes.HasPrefix(encoded, again) {
			t.Fatalf("%x was read as %x", encoded, again)
		}
	})
}

func FuzzIndexFile(f *testing.F) {
	s := newSegment(f.TempDir(), 10)
	must(f, s.writeSealedIndex([]indexEntry{{makeBoundary(1, 40_000), 5}, {makeBoundary(2, 80_000), 6}}, 13))
	f.Add(readFile(f, s.path(indexSuffix)), uint64(makeBoundary(3, 90_000)), true)
	f.Fuzz(func(t *testing.T, encoded []byte, limit uint64, sealed bool) {
		encoded = bytes.Clone(encoded)
		for at := len(indexHeader); sealed && at+storedEntryBytes <= len(encoded); at += storedEntryBytes {
			appendCRC(encoded[:at+indexEntryBytes], at, s.baseOffset)
		}
		if sealed && len(encoded) >= footerBytes {
			appendCRC(encoded[:len(encoded)-crcBytes], len(encoded)-footerBytes, s.baseOffset)
		}
		must(t, os.WriteFile(s.path(indexSuffix), encoded, 0o600))
		_, err := s.readFooter()
		must(t, err)
		entries, err := s.readIndex(boundary(limit))
		must(t, err)
		var previous boundary
		for _, e := range entries {
			if e.at == previous || !previous.within(e.at) || !e.at.within(boundary(limit)) {
				t.Fatalf("entry %x follows %x, with the limit %x", e.at, previous, limit)
			}
			previous = e.at
		}
		if len(entries) > 0 && !bytes.HasPrefix(encoded, s.encodeIndex(entries, 0)) {
			t.Fatalf("%x was read as %v", encoded, entries)
		}
	})
}

func FuzzFileName(f *testing.F) {
	for _, name := range []string{"swap.10.20", "gaps.7", "start.-1", "00000000000000000010.log"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if n, ok := parseNote(name); ok && (n.offset < 0 || n.offset >= maxOffset || n.extra < 0) {
			t.Fatalf("%q is the note %+v", name, n)
		}
		if baseOffset, ok := parseName(name, logSuffix); ok && newSegment("", baseOffset).path(logSuffix) != name {
			t.Fatalf("%q is the segment at %d", name, baseOffset)
		}
	})
}
