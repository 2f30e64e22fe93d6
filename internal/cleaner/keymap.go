package cleaner

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"math/bits"

	"golang.org/x/sys/unix"
)

// A slot is a key's digest and then its offset plus one, so that zeros are an empty slot.
const (
	digestBytes = 16
	slotBytes   = digestBytes + 8
	// The map counts as full at 3/4, where a miss probes about 8 slots. The
	// default 128 MiB then hold 4.2 million keys.
	loadNumerator, loadDenominator = 3, 4
)

// keyMap holds the latest offset of each key, in a fixed amount of memory.
//
// Two keys with one digest would lose a record. So the digest is SHA-256 over a
// secret that is drawn for each pass: nobody can search for such a pair, and
// among 2^22 keys the chance of one is 2^-85.
type keyMap struct {
	// slots lies outside Go's heap, which would keep as much again in reserve.
	// Only the pages that are used take memory.
	slots     []byte
	freeCount int

	hasher hash.Hash
	secret [16]byte
	sum    [sha256.Size]byte
}

// newKeyMap returns a map for wantedKeys, or for as many as maxBytes allows, but at least one.
func newKeyMap(wantedKeys, maxBytes int64) (*keyMap, error) {
	keyCount := max(min(wantedKeys, maxBytes/slotBytes*loadNumerator/loadDenominator), 1)
	slotCount := (keyCount*loadDenominator + loadNumerator - 1) / loadNumerator
	slots, err := unix.Mmap(-1, 0, int(slotCount*slotBytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("allocate a key map of %d bytes: %w", slotCount*slotBytes, err)
	}
	_ = unix.Madvise(slots, unix.MADV_NOHUGEPAGE) // advice only: a few keys would otherwise touch it all
	m := &keyMap{slots: slots, freeCount: int(keyCount), hasher: sha256.New()}
	_, _ = rand.Read(m.secret[:]) // it never fails
	return m, nil
}

func (m *keyMap) close() { _ = unix.Munmap(m.slots) } // fails only for a range that is not mapped

// find returns the key's slot, or the empty one where it belongs, and leaves its digest in sum.
func (m *keyMap) find(key []byte) (slot []byte, offset int64) {
	m.hasher.Reset()
	m.hasher.Write(m.secret[:])
	m.hasher.Write(key)
	digest := [digestBytes]byte(m.hasher.Sum(m.sum[:0]))
	index, _ := bits.Mul64(binary.LittleEndian.Uint64(m.sum[digestBytes:]), uint64(len(m.slots)/slotBytes))
	for at := int(index) * slotBytes; ; at = (at + slotBytes) % len(m.slots) {
		slot = m.slots[at : at+slotBytes]
		offset = int64(binary.LittleEndian.Uint64(slot[digestBytes:])) - 1
		if offset < 0 || [digestBytes]byte(slot) == digest {
			return slot, offset
		}
	}
}

// put reports false if the key is new and the map is full.
func (m *keyMap) put(key []byte, offset int64) bool {
	slot, earlier := m.find(key)
	if earlier < 0 {
		if m.freeCount == 0 {
			return false
		}
		m.freeCount--
		copy(slot, m.sum[:digestBytes])
	}
	binary.LittleEndian.PutUint64(slot[digestBytes:], uint64(offset)+1)
	return true
}

// latest returns the key's offset, or -1.
func (m *keyMap) latest(key []byte) int64 {
	_, offset := m.find(key)
	return offset
}
