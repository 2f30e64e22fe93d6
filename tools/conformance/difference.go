package conformance

import (
	"regexp"
	"slices"
	"strings"
)

// difference is a way in which Penstock is meant to differ from Kafka. Its
// texts are a row of the manual.
type difference struct {
	when, penstock, kafka, reason string
	// lines matches the mismatches that it accounts for.
	lines *regexp.Regexp
	// anywhere lets it account for them in every step. Otherwise a scenario
	// marks the steps with expecting.
	anywhere bool
	// brokers, if not zero, is the size of the only cluster that it occurs on.
	brokers int
}

// expectation is the listed difference, if any, that a step may show.
type expectation struct {
	difference *difference
	required   bool
}

// differences is filled by listed, in the order of declaration.
var differences []*difference

func listed(d difference) *difference {
	differences = append(differences, &d)
	return &d
}

// matching makes a pattern for whole lines of mismatches, in which * stands
// for any text and | separates alternatives inside parentheses.
func matching(patterns ...string) *regexp.Regexp {
	special := regexp.MustCompile(`[^*(|)]+|\*`)
	expressions := make([]string, len(patterns))
	for i, pattern := range patterns {
		expressions[i] = "^" + special.ReplaceAllStringFunc(pattern, func(part string) string {
			if part == "*" {
				return ".*"
			}
			return regexp.QuoteMeta(part)
		}) + "$"
	}
	return regexp.MustCompile(strings.Join(expressions, "|"))
}

// explain returns the listed difference that accounts for a mismatch, or nil.
func explain(line string, expected *difference) *difference {
	if expected != nil && expected.lines.MatchString(line) {
		return expected
	}
	if at := slices.IndexFunc(differences, func(d *difference) bool { return d.anywhere && d.lines.MatchString(line) }); at >= 0 {
		return differences[at]
	}
	return nil
}
