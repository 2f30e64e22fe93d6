package segment

import (
	"errors"
	"os"

	"github.com/penstock-broker/penstock/mmap"
)

const (
	// draftName is a segment's replacement while it is being written. Recovery removes it.
	draftName = "draft"
	// draftSyncBytes spaces a draft's syncs, so that neither a stop nor another log's sync waits long behind one.
	draftSyncBytes = 16 << 20
)

// A draft is a file that is written from start to end through a buffer.
type draft struct {
	log                       *Log
	data                      *mmap.File
	pending                   []byte
	writtenBytes, syncedBytes int64
}

func (l *Log) newDraft() (*draft, error) {
	d := &draft{log: l}
	return d, l.inOrder(func() (err error) {
		d.data, err = mmap.Open(l.pathOf(draftName), os.O_RDWR|os.O_CREATE|os.O_TRUNC)
		return err
	})
}

func (d *draft) add(data []byte) error {
	if d.pending = append(d.pending, data...); len(d.pending) < maxScanBytes {
		return nil
	}
	if d.writtenBytes-d.syncedBytes >= draftSyncBytes {
		return d.sync()
	}
	return d.log.inOrder(d.flush)
}

// addPrefix adds the first sizeBytes of another file.
func (d *draft) addPrefix(from *mmap.File, sizeBytes int64) error {
	buffer := getBuffer()
	defer buffers.Put(buffer)
	for position := int64(0); position < sizeBytes; position += maxScanBytes {
		piece := buffer[:min(maxScanBytes, sizeBytes-position)]
		if err := errors.Join(from.Read(piece, position), d.add(piece)); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) flush() error {
	err := d.data.Write(d.pending, d.writtenBytes)
	d.writtenBytes, d.pending = d.writtenBytes+int64(len(d.pending)), d.pending[:0]
	return err
}

func (d *draft) sync() error {
	err := d.log.inOrder(d.flush, d.data.Sync)
	d.syncedBytes = d.writtenBytes
	return err
}

// discard closes the draft and removes it, unless it has been given another name.
func (d *draft) discard() {
	if err := errors.Join(d.data.Close(), ignoreMissing(os.Remove(d.log.pathOf(draftName)))); err != nil {
		d.log.store.logger.Warn("cannot remove an unfinished segment", "error", err)
	}
}
