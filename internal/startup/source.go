package startup

import (
	"fmt"
	"strings"
)

const (
	// ownPrefix begins the key that stands for a flag. Kafka passes over such keys, so one file can serve both.
	ownPrefix      = "penstock."
	variablePrefix = "PENSTOCK_"
)

// Kind is a way to give a value. A higher one overrides a lower.
type Kind int

// The kinds of source.
const (
	Default Kind = iota
	File
	Variable
	Flag
)

func (k Kind) String() string { return [...]string{"default", "file", "variable", "flag"}[k] }

// Source says where a value was given.
type Source struct {
	Kind Kind
	// Where is FILE:LINE, a variable or a flag. It is empty for a default, and for a fault of the whole.
	Where string
	// Via is the setting of Kafka's that the value was taken from, if that has another name.
	Via string
}

// spell names a setting as it would be given beside this source.
func (s Source) spell(name string) string {
	bare, own := strings.CutPrefix(name, ownPrefix)
	switch {
	case s.Kind == Variable:
		return variablePrefix + strings.ToUpper(strings.NewReplacer(".", "_", "-", "___").Replace(bare))
	case s.Kind != File && own:
		return "--" + strings.ReplaceAll(bare, ".", "-")
	default:
		return name
	}
}

func (s Source) via(name string) Source {
	s.Via = name
	return s
}

// Remark is a fault in the configuration, or a notice about it.
type Remark struct {
	Source
	Text string
}

func (r Remark) String() string {
	if r.Where == "" {
		return r.Text
	}
	return r.Where + ": " + r.Text
}

func (p *Plan) fault(at Source, format string, args ...any) {
	p.Faults = append(p.Faults, Remark{at, fmt.Sprintf(format, args...)})
}

func (p *Plan) notice(at Source, format string, args ...any) {
	p.Notices = append(p.Notices, Remark{at, fmt.Sprintf(format, args...)})
}
