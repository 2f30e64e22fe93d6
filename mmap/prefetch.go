package mmap

const cacheLineBytes = 64

//go:noescape
func prefetch(at *byte)

// Expect has the processor start to load a range of the mapping that will soon be written. It never faults or waits.
func (f *File) Expect(fromBytes, toBytes int64) {
	mapping := *f.mapping.Load()
	for at := fromBytes; at < min(toBytes, int64(len(mapping))); at += cacheLineBytes {
		prefetch(&mapping[at])
	}
}
