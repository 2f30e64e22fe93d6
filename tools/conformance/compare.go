package conformance

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/kafka"
)

const (
	// maxStepsAhead is more than a scenario has, so neither side waits for the other.
	maxStepsAhead = 1 << 14
	shownSteps    = 12
	shownLines    = 40
	maxReports    = 20
)

// scenario is a sequence of requests.
type scenario struct {
	name string
	run  func(session)
	// generated scenarios stop at their first difference, as the rest follows from it.
	generated bool
	// strays is for scenarios in which one broker leads every partition, so that any other is the wrong one.
	strays bool
	// tuned scenarios need brokers that the test started, for their settings or to restart them.
	tuned bool
	// guarded scenarios log in and are subject to ACLs. They too need brokers that the test started.
	guarded bool
}

// comparison runs scenarios against two clusters and keeps the tally.
type comparison struct {
	penstock, kafka *cluster
	// nameSeed is seed, unless a cluster may still hold the names of an earlier run.
	seed, nameSeed uint64
	// firstRecordMillis is far enough back that no record's timestamp is taken for the broker's.
	firstRecordMillis int64

	mu        sync.Mutex
	steps     int
	exercised map[apiVersion]bool
	occurred  map[*difference]bool
}

func newComparison(penstock, kafka *cluster, seed uint64) *comparison {
	nameSeed := seed
	if penstock.shared || kafka.shared {
		nameSeed = rand.Uint64()
	}
	return &comparison{
		penstock: penstock, kafka: kafka, seed: seed, nameSeed: nameSeed,
		firstRecordMillis: time.Now().Add(-2 * time.Hour).Truncate(1000 * time.Second).UnixMilli(),
		exercised:         map[apiVersion]bool{}, occurred: map[*difference]bool{},
	}
}

// sharedRanges are the versions that both clusters answer.
func (c *comparison) sharedRanges() map[kmsg.Key]versionRange {
	shared := map[kmsg.Key]versionRange{}
	for key, r := range c.penstock.ranges {
		if other, served := c.kafka.ranges[key]; served {
			shared[key] = r.within(other)
		}
	}
	shared[kmsg.Produce] = shared[kmsg.Produce].within(versionRange{kafka.ProduceMinVersion, kafka.ProduceMaxVersion})
	return shared
}

// run returns a report of each step that differs in a way that is not listed.
func (c *comparison) run(ctx context.Context, sc scenario) (reports []string) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fromPenstock, fromKafka := make(chan step, maxStepsAhead), make(chan step, maxStepsAhead)
	running.Go(func() { c.play(ctx, sc, c.penstock, fromPenstock) })
	running.Go(func() { c.play(ctx, sc, c.kafka, fromKafka) })

	var history []step
	for len(reports) < maxReports {
		penstock, kafka := <-fromPenstock, <-fromKafka
		heading := fmt.Sprintf("seed %d, step %d", c.seed, len(history)+1)
		switch {
		case penstock.failure != nil || kafka.failure != nil || penstock.title() != kafka.title():
			return append(reports, fmt.Sprintf("%s: the runs parted\nPenstock: %s\nKafka: %s%s", heading, penstock.title(), kafka.title(), recent(history)))
		case penstock.name == "":
			return reports
		}
		if problems := c.judge(penstock, kafka); len(problems) > 0 {
			reports = append(reports, heading+": "+describe(penstock, kafka, problems))
			if sc.generated {
				return []string{reports[0] + recent(history)}
			}
		}
		history = append(history, penstock)
	}
	return reports
}

// play runs one side of a scenario.
func (c *comparison) play(ctx context.Context, sc scenario, against *cluster, steps chan<- step) {
	defer close(steps)
	if sc.guarded {
		against = against.guarded
	}
	stream := fnv.New64a()
	_, _ = stream.Write([]byte(sc.name)) // a hash takes any bytes
	prefix := fmt.Sprintf("%012x-", rand.NewPCG(c.nameSeed, stream.Sum64()).Uint64()>>16)
	s := newSession(ctx, against, prefix, func(next step) {
		select {
		case steps <- next:
		case <-ctx.Done():
		}
	})
	s.random, s.ranges, s.recordMillis = rand.New(rand.NewPCG(c.seed, stream.Sum64())), c.sharedRanges(), c.firstRecordMillis
	s.strays = sc.strays && len(against.brokers) > 1
	s.attempt(sc.run)
	if against.shared {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		newSession(ctx, against, prefix, s.emit).attempt(session.deleteOwnTopics)
	}
}

// attempt turns a scenario's panic into its last step.
func (s session) attempt(run func(session)) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case abandoned:
			s.emit(step{failure: cause})
		default:
			s.emit(step{failure: fmt.Errorf("%v\n%s", cause, debug.Stack())})
		}
	}()
	run(s)
}

// judge returns what is wrong with a pair of steps.
func (c *comparison) judge(penstock, kafka step) (problems []string) {
	lines := mismatches(penstock.name, penstock.answer, kafka.answer)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.steps++
	if penstock.api != nil && (penstock.answer.shape != leaf || refusedByDesign(*penstock.api)) {
		c.exercised[*penstock.api] = true
	}
	expected, met := penstock.expected.difference, !penstock.expected.required
	for _, line := range lines {
		if d := explain(line, expected); d == nil {
			problems = append(problems, line)
		} else {
			c.occurred[d], met = true, met || d == expected
		}
	}
	if !met {
		problems = append(problems, "this listed difference did not occur: "+expected.when)
	}
	return problems
}

// refusedByDesign is true of the versions for which closing the connection is all there is to exercise.
func refusedByDesign(api apiVersion) bool {
	return api.key == kmsg.Produce && api.version < kafka.ProduceMinVersion
}

// gaps returns what a whole run should have met and did not.
func (c *comparison) gaps(listed []*difference) (gaps []string) {
	for _, key := range slices.Sorted(maps.Keys(c.penstock.ranges)) {
		for version := c.penstock.ranges[key].min; version <= c.penstock.ranges[key].max; version++ {
			if !c.exercised[apiVersion{key, version}] {
				gaps = append(gaps, fmt.Sprintf("%s v%d is advertised, and no answer to it was compared", key.Name(), version))
			}
		}
	}
	for _, d := range listed {
		if !c.occurred[d] && (d.brokers == 0 || d.brokers == len(c.penstock.brokers)) {
			gaps = append(gaps, "this listed difference did not occur: "+d.when)
		}
	}
	return gaps
}

func (s step) title() string {
	switch {
	case s.failure != nil:
		return s.failure.Error()
	case s.name == "":
		return "the end"
	case s.api != nil:
		return fmt.Sprintf("%s v%d", s.name, s.api.version)
	default:
		return s.name
	}
}

func describe(penstock, kafka step, problems []string) string {
	for i := range problems {
		problems[i] = fmt.Sprintf("  ! %.400s", problems[i])
	}
	text := penstock.title() + "\n" + abridge(strings.Join(problems, "\n"))
	if penstock.request != nil {
		text += "\nrequest:  " + abridge(penstock.request.display(""))
	}
	return text + "\nPenstock: " + abridge(penstock.answer.display("")) + "\nKafka:    " + abridge(kafka.answer.display(""))
}

func abridge(text string) string {
	lines := strings.Split(text, "\n")
	if len(lines) <= shownLines {
		return text
	}
	return fmt.Sprintf("%s\n  and %d more lines", strings.Join(lines[:shownLines], "\n"), len(lines)-shownLines)
}

func recent(history []step) string {
	var text strings.Builder
	for i := max(len(history)-shownSteps, 0); i < len(history); i++ {
		fmt.Fprintf(&text, "\nafter step %d: %s %.500s -> %.400s", i+1, history[i].title(), history[i].request, history[i].answer)
	}
	return text.String()
}
