package host

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// TouchMemory writes to sizeBytes of free memory and frees it again, so that the kernel hands those pages out next.
//
// A virtual machine may give free pages back to its host within seconds. Touching one again then faults in the host,
// which looks like CPU time of whoever touched it and can cost several times the write itself.
func TouchMemory(sizeBytes int) error {
	memory, err := unix.Mmap(-1, 0, sizeBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return fmt.Errorf("map %d bytes: %w", sizeBytes, err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // only makes it quicker
	return errors.Join(unix.Madvise(memory, unix.MADV_POPULATE_WRITE), unix.Munmap(memory))
}
