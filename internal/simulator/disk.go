package simulator

import (
	"fmt"

	"github.com/penstock-broker/penstock/internal/replica"
)

// record is one write. No two have the same number.
type record struct {
	number int
	epoch  int32
}

func (r record) String() string { return fmt.Sprintf("record %d of epoch %d", r.number, r.epoch) }

// disk is a broker's data directory.
type disk struct {
	id         string
	logs       []*log // by partition; nil where it has none
	cleanEpoch int64  // the marker of a clean stop, or zero
}

func newDisk(partitions int, serial int64) *disk {
	return &disk{id: fmt.Sprint("directory-", serial), logs: make([]*log, partitions)}
}

// log is one replica's records. A loss of power can take those from synced on.
type log struct {
	start   int64
	records []record
	synced  int64
	// checkpoint is a high watermark from some time ago.
	checkpoint int64
}

func (l *log) end() int64 { return l.start + int64(len(l.records)) }

func (l *log) at(offset int64) record { return l.records[offset-l.start] }

// cut erases the records from offset on. Like restart, it is durable at once.
func (l *log) cut(offset int64) {
	// Its capacity goes too, since messages on their way may share the records.
	l.records = l.records[: offset-l.start : offset-l.start]
	l.synced, l.checkpoint = min(l.synced, offset), min(l.checkpoint, offset)
}

func (l *log) restart(offset int64) { *l = log{start: offset, synced: offset, checkpoint: offset} }

// trim drops the records before offset, as retention does.
func (l *log) trim(offset int64) {
	l.start, l.records = offset, l.records[offset-l.start:]
	l.synced, l.checkpoint = max(l.synced, offset), max(l.checkpoint, offset)
}

func (l *log) epochs() (epochs replica.Epochs) {
	for i, r := range l.records {
		epochs.Begin(r.epoch, l.start+int64(i))
	}
	return epochs
}
