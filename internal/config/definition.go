package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Type is the type of a setting's value, numbered as on Kafka's wire.
type Type int8

const (
	typeBoolean Type = 1
	typeString  Type = 2
	typeInt     Type = 3
	typeShort   Type = 4
	typeLong    Type = 5
	typeDouble  Type = 6
	typeList    Type = 7
	// typePassword is never shown: not in an error, a description or a log.
	typePassword Type = 9
)

var typeNames = map[Type]string{
	typeBoolean: "boolean", typeString: "string", typeInt: "int", typeShort: "short",
	typeLong: "long", typeDouble: "double", typeList: "list", typePassword: "password",
}

// maxValueBytes is Kafka's limit, and the longest string that the older
// versions of DescribeConfigs can carry.
const maxValueBytes = math.MaxInt16

// unset is the default of a setting that has none. Kafka shows it as null.
const unset = "\x00"

// definition is all that is known of one setting.
type definition struct {
	name     string
	kind     Type
	fallback string // the default in normal form, or unset
	rule     rule
	// check is for a value with parts, where the message must say which is at fault.
	check func(normal string) error
	doc   string
	// inert marks a setting that is validated and read back but changes nothing.
	inert bool
	// dynamic marks a broker setting that may be changed on the running cluster.
	dynamic bool
	// perListener marks a broker setting that one listener may override.
	perListener bool
	// hidden marks a setting that is described only when it has been set.
	hidden bool
	// distinct marks a list whose repeated items are dropped.
	distinct bool
	// inherits names the broker settings that give a topic or group setting its default.
	// The first that has a value wins.
	inherits []string
	// unitMillis is set when a broker setting counts in a coarser unit than the
	// topic setting that inherits from it.
	unitMillis int64
}

// rule restricts values beyond their type. The zero rule allows them all.
type rule struct {
	text   string // completes "must be ..."
	allows func(normal string) bool
}

// normalize checks text and returns it as Kafka would read it back.
func (d *definition) normalize(text string) (string, error) {
	if len(text) > maxValueBytes && d.kind != typePassword {
		return "", fmt.Errorf("the value of %s is longer than %d bytes", d.name, maxValueBytes)
	}
	normal, err := d.kind.normalize(strings.TrimSpace(text))
	if err == nil && d.rule.allows != nil && !d.rule.allows(normal) {
		err = errors.New(d.rule.text)
	}
	switch {
	case err != nil && mayHoldSecret(text):
		return "", fmt.Errorf("invalid value for %s: must be %w", d.name, err)
	case err != nil:
		return "", fmt.Errorf("invalid value %.100q for %s: must be %w", text, d.name, err)
	case d.check == nil:
	case d.kind != typePassword && mayHoldSecret(text):
		return "", fmt.Errorf("the value of %s runs on into another setting", d.name)
	default:
		if err := d.check(normal); err != nil {
			return "", fmt.Errorf("invalid value for %s: %w", d.name, err)
		}
	}
	if d.distinct {
		normal = withoutRepeats(normal)
	}
	// A copy, so that a stored value does not keep a whole request alive.
	return strings.Clone(normal), nil
}

// mayHoldSecret recognizes a key or password that has ended up in the value of another setting.
var mayHoldSecret = regexp.MustCompile(`(?i)-----BEGIN|(password|secret|jaas\.config)\s*=`).MatchString

func (t Type) normalize(text string) (string, error) {
	switch t {
	case typeBoolean:
		if lower := strings.ToLower(text); lower == "true" || lower == "false" {
			return lower, nil
		}
		return "", errors.New("true or false")
	case typeShort:
		return normalizeInteger(text, 16)
	case typeInt:
		return normalizeInteger(text, 32)
	case typeLong:
		return normalizeInteger(text, 64)
	case typeDouble:
		return normalizeDouble(text)
	case typeList:
		return normalizeList(text), nil
	default:
		return text, nil
	}
}

func normalizeInteger(text string, bits int) (string, error) {
	n, err := strconv.ParseInt(text, 10, bits)
	if err != nil {
		return "", fmt.Errorf("a whole number that fits %d bits", bits)
	}
	return strconv.FormatInt(n, 10), nil
}

// normalizeDouble prints as Java does, because frameworks compare the text.
func normalizeDouble(text string) (string, error) {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) || strings.Contains(text, "_") {
		return "", errors.New("a number")
	}
	digits, suffix := strconv.FormatFloat(f, 'f', -1, 64), ""
	if size := math.Abs(f); size != 0 && (size < 1e-3 || size >= 1e7) {
		mantissa, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'E', -1, 64), "E")
		digits, suffix = mantissa, "E"+strconv.FormatInt(integer(exponent), 10)
	}
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return digits + suffix, nil
}

func normalizeList(text string) string {
	all := items(text)
	for i := range all {
		all[i] = strings.TrimSpace(all[i])
	}
	return strings.Join(all, ",")
}

func withoutRepeats(list string) string {
	var kept []string
	for _, item := range items(list) {
		if !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return strings.Join(kept, ",")
}

func items(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(list, ",")
}

// integer reads a value that has already passed its type's check.
func integer(normal string) int64 {
	n, _ := strconv.ParseInt(normal, 10, 64)
	return n
}

func atLeast(least int64) rule {
	return rule{fmt.Sprintf("at least %d", least), func(v string) bool { return integer(v) >= least }}
}

func between(least, most int64) rule {
	return rule{fmt.Sprintf("from %d to %d", least, most), func(v string) bool {
		return integer(v) >= least && integer(v) <= most
	}}
}

func oneOf(choices ...string) rule {
	return rule{"one of " + strings.Join(choices, ", "), func(v string) bool { return slices.Contains(choices, v) }}
}

func anyOf(choices ...string) rule {
	return rule{"a list of " + strings.Join(choices, ", "), func(v string) bool {
		return !slices.ContainsFunc(items(v), func(item string) bool { return !slices.Contains(choices, item) })
	}}
}

var (
	ratio = rule{"from 0 to 1", func(v string) bool {
		f, err := strconv.ParseFloat(v, 64)
		return err == nil && f >= 0 && f <= 1
	}}
	gzipLevel         = rule{"from 1 to 9, or -1", func(v string) bool { return v == "-1" || between(1, 9).allows(v) }}
	notZero           = rule{"positive, or negative for no limit", func(v string) bool { return v != "0" }}
	throttledReplicas = rule{
		"a list of partition:broker pairs, or *",
		regexp.MustCompile(`^(\*|(\d+:\d+)?(,(\d+:\d+)?)*)$`).MatchString,
	}
)

// table is the definitions of one scope.
type table struct {
	all    []definition // in order of name
	byName map[string]*definition
}

func newTable(all []definition) table {
	slices.SortFunc(all, func(a, b definition) int { return strings.Compare(a.name, b.name) })
	t := table{all: all, byName: make(map[string]*definition, len(all))}
	for i := range all {
		t.byName[all[i].name] = &all[i]
	}
	return t
}

// values maps the names of settings to values in normal form. A setting that is unset is absent.
type values map[string]string

func (v values) number(name string) int64 { return integer(v[name]) }

func (v values) enabled(name string) bool { return v[name] == "true" }

// duration reads a count of milliseconds. Any negative count gives -1 ms.
func (v values) duration(name string) time.Duration { return fromMillis(max(v.number(name), -1)) }

func (v values) fraction(name string) float64 {
	f, _ := strconv.ParseFloat(v[name], 64)
	return f
}

func fromMillis(millis int64) time.Duration {
	if millis > int64(math.MaxInt64/time.Millisecond) {
		return math.MaxInt64
	}
	return time.Duration(millis) * time.Millisecond
}
