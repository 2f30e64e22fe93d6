package startup

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/penstock-broker/penstock/internal/config"
)

// assignment is a value and where it was given.
type assignment struct {
	text string
	Source
}

// give records a value. It is called from the weakest source to the strongest.
func (p *Plan) give(name, text string, at Source) {
	for _, other := range config.Alternatives(name) {
		if p.given[other].Kind < at.Kind {
			delete(p.given, other)
		}
	}
	if _, repeated := p.given[name]; !repeated && !slices.Contains(p.order, name) {
		p.order = append(p.order, name)
	}
	p.given[name] = assignment{strings.TrimSpace(text), at}
}

func (p *Plan) readFile(path string) {
	text, err := readText(path)
	if err != nil {
		p.fault(Source{Kind: File, Where: path}, "%v", err)
		return
	}
	for _, entry := range parseProperties(text) {
		at := Source{Kind: File, Where: fmt.Sprintf("%s:%d", path, entry.line)}
		if entry.err != nil {
			p.fault(at, "%v", entry.err)
			continue
		}
		if !p.recognize(entry.key, at) {
			continue
		}
		if slip := slipIn(entry.value); slip != "" && !retired(entry.key) && !secured(entry.key) {
			p.fault(at, "the value of %s %s", entry.key, slip)
			continue
		}
		if earlier, repeated := p.given[entry.key]; repeated && earlier.text != strings.TrimSpace(entry.value) {
			p.notice(at, "%s is also set at %s; as in Kafka, the later line wins", entry.key, earlier.Where)
		}
		p.give(entry.key, entry.value, at)
	}
}

// slips are what the format takes as part of a value, and its writer did not mean so. No message repeats the value.
var slips = []struct {
	pattern *regexp.Regexp
	text    string
}{
	{regexp.MustCompile(`[a-z]\.[a-z.]+\s*=|(?i:password|secret)\s*[=:]`), "runs on into another setting; look for a stray backslash or a missing line break"},
	{regexp.MustCompile(`(^|\s)#`), "runs on into a comment; a comment needs a line of its own"},
	{regexp.MustCompile(`^["'“‘].*["'”’]\s*$`), "is in quotes, which would be part of it; remove them"},
	{regexp.MustCompile(`\$\{.*\}`), "has a ${...} placeholder, which nothing fills in; give the value, here or in a PENSTOCK_ variable"},
	{regexp.MustCompile(`\x{FFFD}`), "is not UTF-8; save the file as UTF-8"},
}

func slipIn(value string) string {
	for _, slip := range slips {
		if slip.pattern.MatchString(value) {
			return slip.text
		}
	}
	if strings.ContainsFunc(strings.TrimSpace(value), func(r rune) bool { return r != '\t' && !unicode.IsGraphic(r) }) {
		return `has an invisible character; a backslash is written \\`
	}
	return ""
}

// secured reports whether a setting is refused whatever its value.
func secured(name string) bool {
	return slices.ContainsFunc([]string{"ssl.", "sasl.", "listener.name.", "delegation.token."}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
}

var nameLike = regexp.MustCompile(`^[a-z][a-z0-9_-]*(\.[a-z0-9_-]+)+$`)

// recognize reports whether name is a setting, and makes it a fault if not.
func (p *Plan) recognize(name string, at Source) bool {
	if p.known(name) {
		return true
	}
	switch near := p.nearest(name); {
	case near != "":
		p.fault(at, "unknown setting %+q; did you mean %s?", name, at.spell(near))
	case nameLike.MatchString(name) || at.Kind != File:
		p.fault(at, "unknown setting %.100q; remove it", name)
	default: // it may be the rest of a password
		p.fault(at, "this line is not a setting; start it with # if it is a comment, or end the line above with \\ if it continues that")
	}
	return false
}

func (p *Plan) known(name string) bool {
	return slices.Contains(p.ownKeys, name) || config.Known(name) || retired(name)
}

func (p *Plan) nearest(name string) string {
	bare := make([]string, len(p.ownKeys))
	for i, key := range p.ownKeys {
		bare[i] = strings.TrimPrefix(key, ownPrefix)
	}
	near := config.Nearest(strings.TrimPrefix(name, ownPrefix), slices.Concat(bare, retiredNames))
	if slices.Contains(bare, near) {
		return ownPrefix + near
	}
	if near == "" {
		near = config.Nearest(name, p.ownKeys)
	}
	return near
}

func (p *Plan) readFlags(f *Flags) {
	set := Source{Kind: Flag, Where: "--set"}
	for _, pair := range f.settings {
		key, value, found := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			p.fault(Source{Kind: Flag}, "--set %q is not KEY=VALUE", key)
		} else if p.recognize(key, set) {
			p.give(key, value, set)
		}
	}
	if f.set.Lookup("node-id").Changed {
		id := strconv.Itoa(int(f.nodeID))
		if other := p.given["node.id"]; other.Kind == Flag && other.text != id {
			p.fault(Source{Kind: Flag}, "--node-id (%s) and node.id (%s) differ", id, other.text)
		}
		p.give("node.id", id, Source{Kind: Flag, Where: "--node-id"})
	}
	for _, o := range f.all() {
		if o.Changed {
			p.give(o.key, o.text(), Source{Kind: Flag, Where: "--" + o.Name})
		}
	}
}
