package segment

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// readUntilRefused reads one batch at a time, as a consumer that checks nothing.
func (x *fixture) readUntilRefused(offset int64) (int64, error) {
	for ; offset < x.EndOffset(); offset++ {
		if _, _, err := x.read(Query{Offset: offset, LimitOffset: noLimit, AtLeastOne: true}); err != nil {
			return offset, err
		}
	}
	return offset, nil
}

func TestDamageInThePageCacheIsNotServed(t *testing.T) {
	for name, harm := range map[string]func(t *testing.T, x *fixture, size int64) (y *fixture, baseOffset int64){
		"a sealed segment, before the start": func(t *testing.T, x *fixture, size int64) (*fixture, int64) {
			dir := x.crashCopy()
			flipBit(t, logPath(dir, 10), 2*size+500)
			return openFixture(t, dir, x.options), 10
		},
		"the active segment, before the start": func(t *testing.T, x *fixture, size int64) (*fixture, int64) {
			dir := x.crashCopy()
			flipBit(t, logPath(dir, 20), 2*size+500)
			return openFixture(t, dir, x.options), 20
		},
		"a sealed segment that another program writes to": func(t *testing.T, x *fixture, size int64) (*fixture, int64) {
			x.readAll()
			flipBit(t, logPath(x.dir, 10), 2*size+500)
			must(t, os.Chtimes(logPath(x.dir, 10), time.Time{}, time.Now().Add(time.Second))) // file times may be coarse
			return x, 10
		},
		"what the kernel reads ahead": func(t *testing.T, x *fixture, size int64) (*fixture, int64) {
			x.readAll()
			f := x.view.Load().segments[1].file.Load()
			flipBit(t, logPath(x.dir, 10), 2*size+500)
			f.trust.modifiedNanos.Store(f.data.ModifiedNanos()) // a disk changes no file's time
			must(t, f.data.Sync())
			if must(t, unix.Fadvise(f.Fd(), 0, 0, unix.FADV_DONTNEED)); !onDisk(x.dir) {
				t.Skip("dropping a file's pages needs ext4 or XFS under the temporary directory")
			}
			return x, 10
		},
	} {
		t.Run(name, func(t *testing.T) {
			x, size := rolledLog(t)
			x.checkpoint()
			y, baseOffset := harm(t, x, size)
			offset, err := y.readUntilRefused(0)
			if wantDamage(t, err, logPath(y.dir, baseOffset), 2*size); offset != baseOffset+2 {
				t.Fatalf("refused at offset %d", offset)
			}
		})
	}
}

func onDisk(dir string) bool {
	var fileSystem unix.Statfs_t
	return unix.Statfs(dir, &fileSystem) == nil && (fileSystem.Type == unix.EXT4_SUPER_MAGIC || fileSystem.Type == unix.XFS_SUPER_MAGIC)
}

func TestWhatWasWrittenOrCheckedIsServedWithoutBlocking(t *testing.T) {
	x, _ := rolledLog(t)
	if x.checkpoint(); !onDisk(x.dir) {
		t.Skip("telling what is cached needs ext4 or XFS under the temporary directory")
	}
	restarted := openFixture(t, x.crashCopy(), x.options)
	restarted.readAll()
	for _, y := range []*fixture{x, restarted} {
		for offset := range y.EndOffset() {
			r, err := y.Read(Query{Offset: offset, LimitOffset: noLimit, AtLeastOne: true})
			must(t, err)
			r.File.Release()
		}
	}
}
