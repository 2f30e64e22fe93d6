package segment

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// The kinds of note. docs/storage.md says what each means.
const (
	startNote   = "start"
	gapsNote    = "gaps"
	cleanedNote = "cleaned"
	swapNote    = "swap"
	restartNote = "restart"
)

// A note is a file whose name, KIND.OFFSET or KIND.OFFSET.EXTRA, is a fact about the log. A name is never half
// written, and changing it takes no block from a full disk.
type note struct {
	kind          string
	offset, extra int64
}

func (n note) name() string {
	if n.extra == 0 {
		return fmt.Sprintf("%s.%d", n.kind, n.offset)
	}
	return fmt.Sprintf("%s.%d.%d", n.kind, n.offset, n.extra)
}

func parseNote(name string) (note, bool) {
	kind, numbers, _ := strings.Cut(name, ".")
	first, second, _ := strings.Cut(numbers, ".")
	offset, _ := strconv.ParseUint(first, 10, offsetBits)
	extra, _ := strconv.ParseUint(second, 10, 63)
	n := note{kind, int64(offset), int64(extra)}
	switch kind {
	case startNote, gapsNote, cleanedNote, swapNote, restartNote:
		return n, n.name() == name
	}
	return n, false
}

// notes has at most one note of each kind. A missing one reads as offset 0.
type notes map[string]note

func (l *Log) pathOf(name string) string { return filepath.Join(l.dir, name) }

// setNote durably replaces the note of n's kind. It needs upkeepMu.
func (l *Log) setNote(n note) error {
	return l.inOrder(func() error { return l.writeNote(n) }, l.syncOwnDir)
}

func (l *Log) writeNote(n note) (err error) {
	if old, found := l.notes[n.kind]; found {
		err = os.Rename(l.pathOf(old.name()), l.pathOf(n.name()))
	} else {
		err = os.WriteFile(l.pathOf(n.name()), nil, 0o644)
	}
	if err == nil {
		l.notes[n.kind] = n
	}
	return err
}

func (l *Log) syncOwnDir() error { return l.syncDir(l.dir) }

// inOrder makes changes to the disk until one fails. A crash or a failure at any of them must leave a valid log.
func (l *Log) inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := l.store.disk.step(step); err != nil {
			return err
		}
	}
	return nil
}

// Cleaned is how far compaction has come. The log only stores it, and keeps Offset at or below its end.
type Cleaned struct {
	Offset int64
	// HorizonMillis is the latest delete horizon still to come, or 0.
	HorizonMillis int64
}

// Cleaned returns what SetCleaned last stored, in this process or an earlier one. It blocks.
func (l *Log) Cleaned() Cleaned {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	n := l.notes[cleanedNote]
	return Cleaned{n.offset, n.extra}
}

// SetCleaned stores c durably. It blocks.
func (l *Log) SetCleaned(c Cleaned) error {
	if c.Offset < 0 || c.Offset >= maxOffset || c.HorizonMillis < 0 {
		return ErrOutOfRange
	}
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if err := l.usable(); err != nil {
		return err
	}
	return l.setNote(note{cleanedNote, c.Offset, c.HorizonMillis})
}
