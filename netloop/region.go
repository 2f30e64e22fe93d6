package netloop

import (
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	maxSpareRegionBytes = 16 << 20
	// maxSpareBytes keeps about two dozen producers of 1 MB batches supplied
	// with pages that are already mapped.
	maxSpareBytes = 24 << 20
)

// spareRegions supplies the memory for large frames. Regions are anonymous
// mappings rather than heap buffers: only pages that bytes have arrived in
// are resident, and dropping one frees it without waiting for a collection.
type spareRegions struct {
	mu         sync.Mutex
	regions    [][]byte // the most recently used last
	totalBytes int
}

func (s *spareRegions) get(sizeBytes int) ([]byte, error) {
	if region := s.take(sizeBytes); region != nil {
		return region, nil
	}
	region, err := unix.Mmap(-1, 0, sizeBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("no memory for a %d-byte frame: %w", sizeBytes, err)
	}
	return region, nil
}

func (s *spareRegions) take(sizeBytes int) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, region := range slices.Backward(s.regions) {
		if len(region) == sizeBytes {
			s.regions = slices.Delete(s.regions, i, i+1)
			s.totalBytes -= sizeBytes
			return region
		}
	}
	return nil
}

func (s *spareRegions) put(region []byte) {
	if len(region) > maxSpareRegionBytes {
		_ = unix.Munmap(region) // fails only for memory that is not a mapping
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.regions = append(s.regions, region)
	s.totalBytes += len(region)
	s.shrinkTo(maxSpareBytes)
}

// trim frees every spare region.
func (s *spareRegions) trim() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shrinkTo(0)
}

func (s *spareRegions) shrinkTo(limitBytes int) {
	for s.totalBytes > limitBytes {
		s.totalBytes -= len(s.regions[0])
		_ = unix.Munmap(s.regions[0])
		s.regions = slices.Delete(s.regions, 0, 1)
	}
}
