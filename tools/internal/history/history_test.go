package history

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

var kinds = []Kind{Lost, Moved, Duplicated, Reordered, Altered, AbortedRead, Torn, Changed, Repeated, Skipped, Rewound, Diverged}

// wantKinds fails for a kind too many as for one too few.
func wantKinds(t *testing.T, name string, err error, want ...Kind) {
	t.Helper()
	for _, kind := range kinds {
		if errors.Is(err, kind) != slices.Contains(want, kind) {
			t.Errorf("%s: got %v, want just %q", name, err, want)
			return
		}
	}
}

// logOf puts the records with these sequence numbers at offsets 0, 1 and so on.
func logOf(sequences ...int32) []Entry {
	var log []Entry
	for offset, sequence := range sequences {
		log = append(log, Entry{Stamp: Stamp{Sequence: sequence}, Offset: int64(offset)})
	}
	return log
}

// inPlace puts each record at the offset of its sequence number.
func inPlace(sequences ...int32) []Entry {
	log := logOf(sequences...)
	for i := range log {
		log[i].Offset = int64(log[i].Sequence)
	}
	return log
}

func TestParseNoticesAnyChange(t *testing.T) {
	s := Stamp{Producer: 1, Partition: 2, Sequence: 3}
	key, value := s.Payload(100)
	if got := Parse(2, 9, key, value); got != (Entry{Stamp: s, Offset: 9}) {
		t.Errorf("an intact record is %+v", got)
	}
	flipped := slices.Clone(value)
	flipped[50] ^= 1
	for name, got := range map[string]Entry{
		"bit flipped":          Parse(2, 9, key, flipped),
		"value cut":            Parse(2, 9, key, value[:99]),
		"key cut":              Parse(2, 9, key[:15], value),
		"in another partition": Parse(1, 9, key, value),
	} {
		if !got.Altered {
			t.Errorf("%s: taken for intact", name)
		}
	}
}

func TestAcknowledgedRecords(t *testing.T) {
	// Records 0 to 3 are acknowledged, the last without an offset. 4 and 5 are not.
	h := New()
	for sequence, offset := range []int64{0, 1, 2, UnknownOffset} {
		h.Acknowledge(Stamp{Sequence: int32(sequence)}, offset)
	}
	for _, tc := range []struct {
		name string
		log  []Entry
		want []Kind
	}{
		{"exact", logOf(0, 1, 2, 3), nil},
		{"unacknowledged record present", logOf(0, 1, 2, 3, 5), nil},
		{"empty", nil, []Kind{Lost}},
		{"tail cut", logOf(0, 1, 2), []Kind{Lost}},
		{"hole", inPlace(0, 2, 3), []Kind{Lost}},
		{"hole closed up", logOf(0, 2, 3), []Kind{Lost, Moved}},
		{"retry appended again", logOf(0, 1, 2, 3, 3), []Kind{Duplicated}},
		{"unacknowledged record doubled", logOf(0, 1, 2, 3, 4, 4), []Kind{Duplicated}},
		{"swapped", logOf(0, 1, 2, 3, 5, 4), []Kind{Reordered}},
		{"altered", append(logOf(0, 1, 2, 3), Entry{Offset: 4, Altered: true}), []Kind{Altered}},
	} {
		wantKinds(t, tc.name, h.Check(Log{All: tc.log, Committed: tc.log}), tc.want...)
	}
}

// transacted has records 0 and 1 committed, 2 and 3 aborted, 4 and 5 in doubt, and 6 in no transaction.
func transacted() (*History, []Entry) {
	h := New()
	for i, outcome := range []Outcome{Committed, Aborted, InDoubt} {
		h.EndTransaction([]Stamp{{Sequence: int32(2 * i)}, {Sequence: int32(2*i + 1)}}, outcome)
	}
	return h, inPlace(0, 1, 2, 3, 4, 5, 6)
}

func TestTransactions(t *testing.T) {
	h, all := transacted()
	for _, tc := range []struct {
		name      string
		committed []Entry
		want      []Kind
	}{
		{"the one in doubt aborted", inPlace(0, 1, 6), nil},
		{"the one in doubt committed", inPlace(0, 1, 4, 5, 6), nil},
		{"the one in doubt torn", inPlace(0, 1, 4, 6), []Kind{Torn}},
		{"the committed one torn", inPlace(1, 6), []Kind{Torn}},
		{"the committed one aborted", inPlace(6), []Kind{Lost}},
		{"the aborted one committed", inPlace(0, 1, 2, 3, 6), []Kind{AbortedRead}},
		{"a plain record hidden", inPlace(0, 1), []Kind{Skipped}},
		{"a record from nowhere", inPlace(0, 1, 6, 7), []Kind{Changed}},
	} {
		wantKinds(t, tc.name, h.Check(Log{All: all, Committed: tc.committed}), tc.want...)
	}
}

func see(r *Reader, entries []Entry) {
	for _, e := range entries {
		r.See(e)
	}
}

func TestLoneConsumers(t *testing.T) {
	for _, tc := range []struct {
		name          string
		readCommitted bool
		seen          []Entry
		want          []Kind
	}{
		{"everything", false, inPlace(0, 1, 2, 3, 4, 5, 6), nil},
		{"everything committed", true, inPlace(0, 1, 6), nil},
		{"an aborted record", true, inPlace(0, 1, 3, 6), []Kind{AbortedRead}},
		{"a record in doubt that was aborted", true, inPlace(0, 1, 4, 5, 6), []Kind{AbortedRead}},
		{"a gap", false, inPlace(0, 1, 6), []Kind{Skipped}},
		{"a late start", true, inPlace(1, 6), []Kind{Skipped}},
		{"an early end", true, inPlace(0, 1), []Kind{Skipped}},
		{"a record twice", true, inPlace(0, 1, 1, 6), []Kind{Repeated}},
		{"two swapped", true, inPlace(0, 6, 1), []Kind{Skipped, Repeated}},
		{"a record that was truncated", true, inPlace(0, 1, 6, 7), []Kind{Changed}},
		{"a record that was replaced", false, logOf(0, 1, 2, 3, 4, 5, 9), []Kind{Changed}},
		{"an altered record", true, append(inPlace(0, 1), Entry{Offset: 6, Altered: true}), []Kind{Altered}},
	} {
		h, all := transacted()
		see(h.NewReader(Consumer{Name: "reader", ReadCommitted: tc.readCommitted}), tc.seen)
		wantKinds(t, tc.name, h.Check(Log{All: all, Committed: inPlace(0, 1, 6)}), tc.want...)
	}
}

func TestGroups(t *testing.T) {
	log := Log{All: inPlace(0, 1, 2, 3, 4), Committed: inPlace(0, 1, 2, 3, 4)}
	// The first member reads 0 to 2 and commits after 1, then the second has the partition, then the first again.
	for _, tc := range []struct {
		name          string
		second, again []Entry
		want          []Kind
	}{
		{"resumed at the commit", inPlace(2, 3), inPlace(2, 3, 4), nil},
		{"resumed after the other's commit", inPlace(2, 3), inPlace(4), nil},
		{"resumed before its own commit", inPlace(2, 3), inPlace(1, 2, 3, 4), []Kind{Rewound}},
		{"a record that neither read", inPlace(2), inPlace(4), []Kind{Skipped}},
		{"a gap that the other filled", inPlace(2, 4), inPlace(3, 4), []Kind{Skipped}},
	} {
		h := New()
		first, second := h.NewReader(Consumer{Name: "first", Group: "g"}), h.NewReader(Consumer{Name: "second", Group: "g"})
		see(first, inPlace(0, 1, 2))
		first.Commit(0, 2)
		if got := h.Behind(log); got != "group g" {
			t.Errorf("%s: %q is behind, want the group", tc.name, got)
		}
		see(second, tc.second)
		first.Assign(0)
		see(first, tc.again)
		if got := h.Behind(log); got != "" {
			t.Errorf("%s: %s is still behind", tc.name, got)
		}
		wantKinds(t, tc.name, h.Check(log), tc.want...)
	}
}

func TestCommittedOffsets(t *testing.T) {
	h, c := New(), Cursor{Group: "g"}
	h.Commit(c, 7)
	h.Commit(c, 5) // acknowledged earlier, and noted late
	before := h.CommittedOffsets()
	h.Commit(c, 9)
	wantKinds(t, "kept", CheckOffsets(before, Offsets{c: 7}))
	wantKinds(t, "moved on", CheckOffsets(before, Offsets{c: 10}))
	wantKinds(t, "went back", CheckOffsets(before, Offsets{c: 6}), Rewound)
	wantKinds(t, "forgotten", CheckOffsets(before, Offsets{{Group: "other"}: 7}), Rewound)
}

func TestReplicas(t *testing.T) {
	leader := []Batch{{0, 1, 10}, {5, 1, 11}}
	check := func(third ...Batch) error {
		return CheckReplicas("p", map[int32][]Batch{1: leader, 2: leader, 3: third})
	}
	wantKinds(t, "same", check(leader...))
	wantKinds(t, "empty", check(), Diverged)
	wantKinds(t, "shorter", check(leader[0]), Diverged)
	wantKinds(t, "longer", check(leader[0], leader[1], Batch{6, 1, 12}), Diverged)
	wantKinds(t, "another epoch", check(leader[0], Batch{5, 2, 11}), Diverged)
	wantKinds(t, "other bytes", check(leader[0], Batch{5, 1, 12}), Diverged)
}

func TestReportIsShort(t *testing.T) {
	h := New()
	for sequence := range int32(1000) {
		h.Acknowledge(Stamp{Sequence: sequence}, int64(sequence))
	}
	lines := strings.Split(h.Check(Log{}).Error(), "\n")
	if len(lines) != 4 || !strings.HasSuffix(lines[0], "at offset 0") || lines[3] != "lost record: 997 more" {
		t.Errorf("got %q, want the first three and a count", lines)
	}
}
