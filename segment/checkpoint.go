package segment

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/penstock-broker/penstock/mmap"
)

// A checkpoint file, big-endian:
//
//	"PSCP" | version u32 | sequence i64 | log start offset i64 |
//	recovery point: segment's base offset i64, relative offset u32, position u32 |
//	that segment's largest timestamp i64, first timestamp i64, index entries i64 |
//	snapshot length u32 | snapshot CRC u32 | CRC of all the above u32 | snapshot
//
// Two files take turns and are overwritten in place, unsynced. The header has its own CRC and fits one sector,
// so the recovery point survives a power cut that tears both snapshots.
const (
	checkpointMagic       = "PSCP"
	checkpointVersion     = 1
	checkpointHeaderBytes = 76
)

var checkpointNames = [2]string{"checkpoint.0", "checkpoint.1"}

// A recoveryPoint is a place in the log, with what it takes to go on appending there without reading what is
// before it.
type recoveryPoint struct {
	baseOffset     int64
	at             boundary
	maxTimestamp   int64
	firstTimestamp int64
	indexEntries   int64
}

func (p recoveryPoint) offset() int64 { return p.baseOffset + p.at.relativeOffset() }

type checkpoint struct {
	sequence    int64 // chooses the file; 0 if there has been no checkpoint
	startOffset int64
	point       recoveryPoint
}

// Mark is the end of a log at one moment.
type Mark struct {
	segment *segment
	point   recoveryPoint
}

// Mark returns the log's end. Take it together with the snapshot for Checkpoint, while no append runs.
func (l *Log) Mark() Mark {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	s := l.view.Load().active()
	if s == nil {
		return Mark{point: recoveryPoint{maxTimestamp: noTimestamp}}
	}
	point := recoveryPoint{s.baseOffset, s.loadEnd(), s.maxTimestamp.Load(), l.tail.firstTimestamp, 0}
	if f := s.file.Load(); f != nil { // nil once the log is closed
		point.indexEntries = f.index.count.Load()
	}
	return Mark{s, point}
}

// NeedsCheckpoint reports whether anything has changed since the latest checkpoint.
func (l *Log) NeedsCheckpoint() bool {
	v, latest := l.view.Load(), l.checkpointed.Load()
	s := v.active()
	return s != nil && (s.baseOffset != latest.point.baseOffset || s.loadEnd() != latest.point.at ||
		v.startOffset != latest.startOffset || len(v.unsealed()) > 1)
}

// Checkpoint syncs the log, seals its rolled segments and records that recovery may start at m, from snapshot.
// Unless SyncFailed says otherwise, an error loses nothing and the call can be repeated.
func (l *Log) Checkpoint(m Mark, snapshot []byte) error {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	latest := l.checkpointed.Load().point
	if m.point.offset() < latest.offset() || m.point.baseOffset < latest.baseOffset || m.segment != nil && m.segment.stale.Load() {
		return l.usable() // the log has moved on, and m's segment may have been rewritten or cut
	}
	return l.checkpoint(m, snapshot, 0)
}

// checkpoint opens the checkpoint file with the given extra flags. It needs upkeepMu.
func (l *Log) checkpoint(m Mark, snapshot []byte, flags int) error {
	if _, err := l.Sync(); err != nil {
		return err
	}
	// Indexes can be rebuilt, and overwriting a checkpoint needs no space, so it goes ahead without them.
	indexErr := l.sealRolled()
	if err := l.usable(); err != nil {
		return err
	}
	if s := m.segment; s != nil && !s.sealed.Load() && s.file.Load() != nil {
		indexErr = errors.Join(indexErr, s.extendIndexFile(s.file.Load(), int(m.point.indexEntries)))
	}
	return errors.Join(indexErr, l.storeCheckpoint(m.point, snapshot, flags))
}

func (l *Log) storeCheckpoint(point recoveryPoint, snapshot []byte, flags int) error {
	next := &checkpoint{l.checkpointed.Load().sequence + 1, l.StartOffset(), point}
	err := withFile(l.pathOf(checkpointNames[next.sequence%2]), os.O_WRONLY|os.O_CREATE|flags, func(file *mmap.File) error {
		return file.Write(next.encode(snapshot), 0)
	})
	if err == nil {
		l.checkpointed.Store(next)
	}
	return err
}

// createBlankCheckpoint records that a new log has synced nothing yet. That tells its first torn tail from damage
// in a log whose checkpoints were deleted.
func createBlankCheckpoint(dir string) error {
	return withFile(filepath.Join(dir, checkpointNames[0]), os.O_WRONLY|os.O_CREATE, func(*mmap.File) error { return nil })
}

func (c *checkpoint) encode(snapshot []byte) []byte {
	encoded := append(make([]byte, 0, checkpointHeaderBytes+len(snapshot)), checkpointMagic...)
	encoded = bigEndian.AppendUint32(encoded, checkpointVersion)
	p := c.point
	encoded = appendInt64s(encoded, c.sequence, c.startOffset, p.baseOffset, int64(p.at), p.maxTimestamp, p.firstTimestamp, p.indexEntries)
	encoded = bigEndian.AppendUint32(encoded, uint32(len(snapshot)))
	encoded = bigEndian.AppendUint32(encoded, crc32.Checksum(snapshot, castagnoli))
	return append(appendCRC(encoded, 0, 0), snapshot...)
}

// checkpoints is what a log's checkpoint files say together.
type checkpoints struct {
	known    bool       // some file says how far the log was synced, if only that it never was
	latest   checkpoint // everything before its point was synced
	replay   checkpoint // the latest one whose snapshot is intact; the zero value replays the whole log
	snapshot []byte
	bad      []string // the files that are neither blank nor intact
}

func readCheckpoints(dir string, names ...string) (checkpoints, error) {
	var all checkpoints
	for _, name := range names {
		path := filepath.Join(dir, name)
		encoded, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = all.add(path, encoded)
		}
		if err != nil {
			return all, err
		}
	}
	return all, nil
}

func (all *checkpoints) add(path string, encoded []byte) error {
	if allZero(encoded) { // its first write never reached the disk
		all.known = true
		return nil
	}
	if len(encoded) < checkpointHeaderBytes || string(encoded[:4]) != checkpointMagic || !endsInCRC(encoded[:checkpointHeaderBytes], 0) {
		all.bad = append(all.bad, path)
		return nil
	}
	if version := bigEndian.Uint32(encoded[4:]); version != checkpointVersion {
		return fmt.Errorf("%s has format version %d, but this build reads only version %d", path, version, checkpointVersion)
	}
	c := checkpoint{int64At(encoded, 8), int64At(encoded, 16), recoveryPoint{
		int64At(encoded, 24), boundary(int64At(encoded, 32)), int64At(encoded, 40), int64At(encoded, 48), int64At(encoded, 56),
	}}
	all.known = true
	if c.sequence > all.latest.sequence {
		all.latest = c
	}
	snapshot, snapshotBytes := encoded[checkpointHeaderBytes:], int(bigEndian.Uint32(encoded[64:]))
	if snapshotBytes > len(snapshot) || crc32.Checksum(snapshot[:snapshotBytes], castagnoli) != bigEndian.Uint32(encoded[68:]) {
		all.bad = append(all.bad, path)
	} else if c.sequence > all.replay.sequence {
		all.replay, all.snapshot = c, snapshot[:snapshotBytes]
	}
	return nil
}
