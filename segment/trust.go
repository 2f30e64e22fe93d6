package segment

import "sync/atomic"

// trust says which bytes of an open file may be sent without computing their checksums: those that this process
// wrote or checked, until there is a sign that the page cache has since been filled from the disk. Many consumers
// check nothing themselves, and a cold read makes the kernel read ahead of what it checks.
type trust struct {
	writtenBytes  atomic.Int64  // from here on, this process wrote the file
	checked       atomic.Uint64 // a span
	modifiedNanos atomic.Int64  // a sealed file's time when its bytes were trusted
}

func (t *trust) covers(fromBytes, toBytes int64) bool {
	checked := span(t.checked.Load())
	return fromBytes >= t.writtenBytes.Load() || checked.fromBytes() <= fromBytes && toBytes <= checked.toBytes()
}

// add keeps one run of checked bytes, which is enough for readers that follow each other.
func (t *trust) add(fromBytes, toBytes int64) {
	if checked := span(t.checked.Load()); fromBytes <= checked.toBytes() && checked.fromBytes() <= toBytes {
		t.checked.CompareAndSwap(uint64(checked), uint64(makeSpan(min(fromBytes, checked.fromBytes()), max(toBytes, checked.toBytes()))))
	} else {
		t.checked.Store(uint64(makeSpan(fromBytes, toBytes)))
	}
}

// withdraw doubts everything before a position.
func (t *trust) withdraw(endBytes int64) {
	raise(&t.writtenBytes, endBytes)
	t.checked.Store(0)
}

// noticeChange withdraws trust from a sealed file that another program has written to.
func (f *File) noticeChange() {
	if now := f.data.ModifiedNanos(); now != f.trust.modifiedNanos.Load() {
		f.trust.withdraw(maxSpan)
		f.trust.modifiedNanos.Store(now)
	}
}

func raise(value *atomic.Int64, to int64) {
	for old := value.Load(); old < to && !value.CompareAndSwap(old, to); {
		old = value.Load()
	}
}
