package config

import (
	"slices"
	"strings"
)

// Known reports whether name is one of Kafka's broker or topic settings, accepted or not.
func Known(name string) bool {
	return brokerSetting(name) != nil || topicSettings.byName[name] != nil || checkRefusals(name, "") != nil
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
	more := make([]definition, len(others))
	for i, name := range others {
		more[i].name = name
	}
	for _, r := range refusals {
		for _, name := range r.names {
			if !strings.HasSuffix(name, ".") {
				more = append(more, definition{name: name})
			}
		}
	}
	question := suggestion(typo, newTable(more), brokerSettings, foreignSettings())
	near := strings.TrimSuffix(question[strings.LastIndexByte(question, ' ')+1:], "?")
	// Any short word is within a few edits of any other.
	if near == "" || editDistance(strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(typo)), near)*3 > len(near) {
		return ""
	}
	return near
}
