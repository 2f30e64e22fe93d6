// Package soak runs the built broker for a long time while clients, topics, groups
// and transactions come and go, and fails if what it holds keeps growing.
// "make soak" runs it.
package soak

import (
	"fmt"
	"slices"
)

// measure is something that a broker holds, and how far it may drift without having grown.
type measure struct {
	name  string
	unit  float64 // for printing
	slack float64
	// slackShare of the earlier level is added to slack.
	slackShare float64
}

const mebibyte = 1 << 20

const (
	residentMemory = iota
	liveHeap
	goroutines
	descriptors
	mappings
	measureCount
)

// Half an hour has over ten thousand connections and some hundreds of topics,
// so one descriptor, mapping or goroutine that each leaves behind is far past these.
var measures = [measureCount]measure{
	residentMemory: {"RssAnon (MiB)", mebibyte, 6 * mebibyte, 0.10},
	liveHeap:       {"Go heap (MiB)", mebibyte, 1 * mebibyte, 0.05},
	goroutines:     {"goroutines", 1, 8, 0},
	descriptors:    {"descriptors", 1, 12, 0},
	mappings:       {"mappings", 1, 12, 0},
}

type sample [measureCount]float64

// leastSamples gives each third of a run enough that a few odd ones do not count.
const leastSamples = 24

// verdict is how one measure went in the first, middle and last third of the time after warm-up.
type verdict struct {
	measure
	levels [3]float64
}

func (v verdict) allowance() float64 { return v.slack + v.slackShare*v.levels[0] }

func (v verdict) grew() bool { return v.levels[2]-v.levels[0] > v.allowance() }

func (v verdict) String() string {
	return fmt.Sprintf("%-14s %7.1f %7.1f %7.1f   may rise by %.1f", v.name, v.levels[0]/v.unit, v.levels[1]/v.unit, v.levels[2]/v.unit, v.allowance()/v.unit)
}

// judge takes the lower quartile for the level of each third. Work that is under way
// adds to a sample and passes, while a leak lifts even the lowest.
func judge(samples []sample) ([]verdict, error) {
	if len(samples) < leastSamples {
		return nil, fmt.Errorf("%d samples are too few to judge; it takes %d", len(samples), leastSamples)
	}
	verdicts := make([]verdict, measureCount)
	for m := range verdicts {
		verdicts[m].measure = measures[m]
		for third := range 3 {
			var values []float64
			for _, s := range samples[third*len(samples)/3 : (third+1)*len(samples)/3] {
				values = append(values, s[m])
			}
			slices.Sort(values)
			if values[0] <= 0 {
				return nil, fmt.Errorf("%s was not measured", measures[m].name)
			}
			verdicts[m].levels[third] = values[len(values)/4]
		}
	}
	return verdicts, nil
}
