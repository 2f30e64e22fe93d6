package uring

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Buffers is the memory that a ring's receives share. A buffer is the kernel's
// until a completion names it, and again after Release and Supply.
type Buffers struct {
	memory    []byte
	sizeBytes int
	entries   []bufferEntry
	// The entries from supplied to released are ready for the kernel, which has not been told of them.
	supplied, released uint16
	firstID            uint16 // shares a word with the tail
}

// Filled is input in one buffer, or in several that adjoin.
type Filled struct {
	Data           []byte
	firstID, count int
}

// ProvideBuffers gives the ring its buffers, once. The count is a power of two.
func (r *Ring) ProvideBuffers(count, sizeBytes int) (*Buffers, error) {
	const private = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	entries, err := r.mapMemory(-1, 0, count*int(unsafe.Sizeof(bufferEntry{})), private)
	if err != nil {
		return nil, err
	}
	b := &Buffers{sizeBytes: sizeBytes, entries: view[bufferEntry](entries, count)}
	if b.memory, err = r.mapMemory(-1, 0, count*sizeBytes, private); err != nil {
		return nil, err
	}
	b.Release(Filled{count: count})
	b.Supply()
	registration := bufferRegistration{address: addressOf(&entries[0]), count: uint32(count)}
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(r.fd), registerBufferRing, uintptr(unsafe.Pointer(&registration)), 1, 0, 0); errno != 0 {
		return nil, explain("io_uring_register", errno)
	}
	return b, nil
}

// Take returns what a completion brought, which may be nothing.
func (b *Buffers) Take(c Completion) Filled {
	if c.flags&completionHasBuffer == 0 {
		return Filled{}
	}
	id := int(c.flags >> completionBufferShift)
	return Filled{Data: b.memory[id*b.sizeBytes:][:max(c.Result, 0)], firstID: id, count: 1}
}

// Join extends f by next if that begins where f ends, and reports whether it did.
func (b *Buffers) Join(f *Filled, next Filled) bool {
	if f.count == 0 || next.count == 0 || len(f.Data) != f.count*b.sizeBytes || next.firstID != f.firstID+f.count {
		return false
	}
	f.Data = f.Data[:len(f.Data)+len(next.Data)]
	f.count += next.count
	return true
}

// Release says that input has been used. The kernel gets its buffers at the next Supply.
func (b *Buffers) Release(f Filled) {
	for id := f.firstID; id < f.firstID+f.count; id++ {
		at := int(b.released) & (len(b.entries) - 1)
		entry := &b.entries[at]
		entry.address, entry.length = addressOf(&b.memory[id*b.sizeBytes]), uint32(b.sizeBytes)
		if at == 0 {
			b.firstID = uint16(id)
		} else {
			entry.idAndTail = uint32(id)
		}
		b.released++
	}
}

// Supply gives the kernel the buffers that have been released.
func (b *Buffers) Supply() {
	if b.supplied != b.released {
		b.supplied = b.released
		atomic.StoreUint32(&b.entries[0].idAndTail, uint32(b.supplied)<<16|uint32(b.firstID))
	}
}
