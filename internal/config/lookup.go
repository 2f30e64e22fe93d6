package config

import (
	"slices"
	"strings"
)

// Known reports whether Check has more to say of name than that it is unknown.
func Known(name string) bool {
	_, isOverride := parseOverride(name)
	return isOverride || brokerSetting(name) != nil || topicSettings.byName[name] != nil || refusalOf(name) != nil
}

// Secret reports whether the value of a setting must never be shown.
func Secret(name string) bool {
	name = BaseName(name)
	if d := plainBrokerSetting(name); d != nil {
		return d.kind == typePassword
	}
	r := refusalOf(name)
	return r != nil && r.harmless.allows == nil
}

// Check says what Parse would say of one setting on its own.
func Check(name, value string) error {
	_, _, err := checkBrokerSetting(name, value)
	return err
}

// Alternatives returns the broker settings that say the same thing as name, in other units or words, and name itself.
func Alternatives(name string) []string {
	for _, pair := range [][]string{{"node.id", "broker.id"}, {"log.dirs", "log.dir"}} {
		if slices.Contains(pair, name) {
			return pair
		}
	}
	return alternativesOf(name)
}

// Nearest returns the name, of a broker setting or among others, that a typo is likely to stand for. It is empty if none is near.
func Nearest(typo string, others []string) string {
	var more []definition
	for _, name := range others {
		more = append(more, definition{name: name})
	}
	for _, r := range refusals {
		for _, name := range r.names {
			if !strings.HasSuffix(name, ".") {
				more = append(more, definition{name: name})
			}
		}
	}
	near := nearest(typo, newTable(more), brokerSettings, foreignSettings())
	// Any short word is within a few edits of any other.
	if near == "" || editDistance(dotted.Replace(strings.ToLower(typo)), near)*3 > len(near) {
		return ""
	}
	return near
}
