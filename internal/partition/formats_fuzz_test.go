package partition

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/penstock-broker/penstock/segment"
)

func FuzzSnapshot(f *testing.F) {
	blank := func() *Partition {
		p := &Partition{store: &Store{}}
		p.initState(&p.state)
		return p
	}
	seed := blank()
	seed.state.epochs.Begin(3, 0)
	seed.state.producers.insert(7).count = 2
	seed.state.transactions.begin(7, 4)
	seed.aborted.add(abortedEntry{AbortedTransaction{7, 1, 2}, 3})
	f.Add(seed.snapshot())
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		p := blank()
		err := p.state.Restore(snapshot)
		if counted := p.store.producerCount.Load(); counted != int64(len(p.state.producers.byID)) || err != nil && counted > 0 {
			t.Fatalf("%d producers are counted and %d kept, after the error %v", counted, len(p.state.producers.byID), err)
		}
		if err == nil {
			if err := blank().state.Restore(p.snapshot()); err != nil {
				t.Fatalf("a restored state's own snapshot: %v", err)
			}
		}
	})
}

// FuzzAbortedFile wants what a start keeps of any file to be readable, unless VerifyAborted says otherwise.
func FuzzAbortedFile(f *testing.F) {
	dir := f.TempDir()
	path := filepath.Join(dir, abortedFileName)
	sound := appendSealed(nil, abortedMagic, 0)
	for marker := range int64(4) {
		sound = appendSealed(sound, "", 7, 10*marker, 10*marker+5, 10*marker+6)
	}
	f.Add(sound, int64(30))
	f.Add(append(append(sound[:60:60], 0xff), sound[61:]...), int64(100))
	f.Fuzz(func(t *testing.T, content []byte, endOffset int64) {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		left, err := cutAbortedFile(path, endOffset)
		if err != nil {
			return // a start rebuilds it
		}
		var damage *segment.DamageError
		if damage, err = VerifyAborted(dir); err != nil {
			t.Fatal(err)
		}
		err = withAbortedFile(path, os.O_RDONLY, func(file *os.File) error {
			return readAborted(file, 0, left.storedCount, func(abortedEntry) bool { return true })
		})
		if (err != nil) != (damage != nil) {
			t.Fatalf("a read says %v, and a check says %v", err, damage)
		}
		if _, err := RepairAborted(dir); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(path); (err != nil) != (damage != nil) {
			t.Fatalf("after the repair of %v: %v", damage, err)
		}
	})
}
