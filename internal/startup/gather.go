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
	// referred is set if a provider gave the text, or part of it.
	referred bool
}

// quoted is for a message about a bad value, which may be a secret in the wrong place.
func (a assignment) quoted() string {
	if a.referred || strings.Contains(a.text, "-----BEGIN") {
		return "(hidden)"
	}
	return fmt.Sprintf("%.100q", a.text)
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
	p.given[name] = assignment{text: strings.TrimSpace(text), Source: at}
}

func (p *Plan) readFile(path string) {
	text, err := readText(path)
	if err != nil {
		p.fault(Source{Kind: File, Where: path}, "the configuration file %v", err)
		return
	}
	if strings.TrimSpace(text) == "" {
		p.notice(Source{Kind: File, Where: path}, "the configuration file is empty")
	}
	afterSecret := false
	for _, entry := range parseProperties(text) {
		at := Source{Kind: File, Where: fmt.Sprintf("%s:%d", path, entry.line)}
		if entry.err != nil {
			p.fault(at, "%v", entry.err)
			continue
		}
		if !p.known(entry.key) && afterSecret && entry.value == "" {
			p.fault(at, notASetting)
			continue
		}
		if !p.recognize(entry.key, at) {
			continue
		}
		afterSecret = config.Secret(entry.key)
		if slip := p.slipIn(entry.key, entry.value); slip != "" {
			p.fault(at, "the value of %s %s", entry.key, slip)
			continue
		}
		if earlier, repeated := p.given[entry.key]; repeated && earlier.text != strings.TrimSpace(entry.value) {
			p.notice(at, "%s is also set at %s; as in Kafka, the later line wins", entry.key, earlier.Where)
		}
		p.give(entry.key, entry.value, at)
	}
}

const (
	runsOn      = "runs on into another setting; look for a stray backslash or a missing line break"
	notASetting = `this line is not a setting; start it with # if it is a comment, or end the line above with \ if it continues that`
)

var inQuotes = regexp.MustCompile(`^["'“‘].*["'”’]\s*$`)

// slips are what the format takes as part of a value, and its writer did not mean so. No message repeats the value.
var slips = []struct {
	pattern *regexp.Regexp
	text    string
}{
	{regexp.MustCompile(`[a-z]\.[a-z.]+\s*=|(?i:password|secret)\s*[=:]`), runsOn},
	{regexp.MustCompile(`(^|\s)#`), "runs on into a comment; a comment needs a line of its own"},
	{inQuotes, "is in quotes, which would be part of it; remove them"},
	{regexp.MustCompile(`\$\{[^}]*\}`), "has a ${...} placeholder, which nothing fills in; give the value, here or in a PENSTOCK_ variable"},
}

// assigned matches what may be a setting's name and its sign, with whatever ran into it.
var assigned = regexp.MustCompile(`([a-z][a-z0-9_.-]{1,200})\s*=`)

func (p *Plan) slipIn(name, value string) string {
	value = reference.ReplaceAllString(value, "")
	switch {
	case p.swallowsSetting(value):
		return runsOn
	case retired(name):
		return ""
	case strings.ContainsRune(value, unicode.ReplacementChar):
		return "is not UTF-8; save the file as UTF-8"
	case config.Secret(name), config.BaseName(name) == "ssl.principal.mapping.rules": // any text may be meant
		return ""
	}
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

// swallowsSetting matters most where any text is allowed: after a password that ends in a backslash, ACLs could be left off.
func (p *Plan) swallowsSetting(value string) bool {
	for _, found := range assigned.FindAllStringSubmatch(value, -1) {
		for name := found[1]; strings.Contains(name, ".") || strings.HasSuffix(name, "listeners"); name = name[1:] {
			if p.known(name) {
				return true
			}
		}
	}
	return false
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
		p.fault(at, notASetting)
	}
	return false
}

func (p *Plan) known(name string) bool {
	return slices.Contains(p.ownKeys, name) || config.Known(name) || retired(name) || strings.HasPrefix(name, providersKey+".")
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

// leadingName keeps a password that follows a name out of a message.
var leadingName = regexp.MustCompile(`^[\w.-]*`)

func (p *Plan) readFlags(f *Flags) {
	set := Source{Kind: Flag, Where: "--set"}
	for _, pair := range f.settings {
		key, value, found := strings.Cut(pair, "=")
		switch key = strings.TrimSpace(key); {
		case !found || key == "":
			p.fault(Source{Kind: Flag}, "--set %s is not KEY=VALUE", leadingName.FindString(key))
		case key != leadingName.FindString(key):
			p.fault(Source{Kind: Flag}, "--set %s has more than a setting's name before its =", leadingName.FindString(key))
		case !config.Secret(key) && p.swallowsSetting(value):
			p.fault(set, "the value of %.100s runs on into another setting; give each its own --set", key)
		case p.recognize(key, set):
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
