package history

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Kind is a way to break a promise. Test for one with errors.Is.
type Kind string //nolint:errname // it reads as errors.Is(err, history.Lost)

func (k Kind) Error() string { return string(k) }

// The kinds.
//
//nolint:errname // as above
const (
	Lost        Kind = "lost record"
	Moved       Kind = "moved record"
	Duplicated  Kind = "duplicated record"
	Reordered   Kind = "reordered record"
	Altered     Kind = "altered record"
	AbortedRead Kind = "aborted record read"
	Torn        Kind = "torn transaction"
	Changed     Kind = "offset changed its record"
	Repeated    Kind = "record delivered again"
	Skipped     Kind = "record skipped"
	Rewound     Kind = "committed offset went back"
	Diverged    Kind = "replicas differ"
)

// shownOfEachKind keeps a report readable: one fault often breaks thousands of records.
const shownOfEachKind = 3

type findings map[Kind][]error

func (f findings) add(kind Kind, format string, args ...any) {
	f[kind] = append(f[kind], fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...)))
}

func (f findings) err() error {
	var shown []error
	for _, kind := range slices.Sorted(maps.Keys(f)) {
		all := f[kind]
		shown = append(shown, all[:min(len(all), shownOfEachKind)]...)
		if more := len(all) - shownOfEachKind; more > 0 {
			shown = append(shown, fmt.Errorf("%w: %d more", kind, more))
		}
	}
	return errors.Join(shown...)
}
