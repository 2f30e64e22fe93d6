//go:build conformance

package conformance

import "fmt"

// generatedSteps is how many actions a generated sequence has.
const generatedSteps = 120

func generatedScenarios(rounds int) (all []scenario) {
	for round := range rounds {
		for _, generator := range []scenario{
			{name: "log", run: generateLog, strays: true},
			{name: "admin", run: generateAdmin},
			{name: "classic group", run: generateClassicGroup, strays: true},
			{name: "consumer group", run: generateConsumerGroup, strays: true},
			{name: "transactions", run: generateTransactions, strays: true},
		} {
			generator.name, generator.generated = fmt.Sprintf("generated %s %d", generator.name, round+1), true
			all = append(all, generator)
		}
	}
	return all
}

func pick[T any](s session, choices ...T) T { return choices[s.random.IntN(len(choices))] }

// mostly returns the usual value seven times in eight.
func mostly[T any](s session, usual T, others ...T) T {
	if s.oneIn(8) {
		return pick(s, others...)
	}
	return usual
}

func (s session) oneIn(n int) bool { return s.random.IntN(n) == 0 }

// act runs random actions. One that is listed twice is twice as likely.
func (s session) act(times int, actions ...func()) {
	for range times {
		pick(s, actions...)()
	}
}

// somePartition is mostly one that exists.
func (s session) somePartition(topics ...topic) (topic, int32) {
	t := pick(s, topics...)
	if s.oneIn(20) {
		return pick(s, t, s.missingTopic()), t.partitions
	}
	return t, s.random.Int32N(t.partitions)
}
