package group

import (
	"container/list"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// A match takes at most the expression's instructions times the name's bytes
// in steps of some 10 ns, so a turn holds the lock for about 20 ms at worst.
// The two limits leave room for a list of a few hundred topics joined by "|".
const (
	maxRegexBytes        = 8 << 10
	maxRegexInstructions = 10_000
	matchStepsPerTurn    = 2_000_000
	matchPause           = 20 * time.Millisecond
)

// matcher tests whole topic names against an RE2 expression, as Kafka does.
type matcher struct {
	*regexp.Regexp
	instructions int
}

func compileMatcher(regex string) (matcher, error) {
	refuse := func(cause any) (matcher, error) {
		return matcher{}, errcode.New(errcode.InvalidRegularExpression, "SubscribedTopicRegex `%.200s` is not a valid regular expression: %.300v.", regex, cause)
	}
	if len(regex) > maxRegexBytes {
		return refuse("it is longer than 8 KiB")
	}
	parsed, err := syntax.Parse(regex, syntax.Perl)
	if err != nil {
		return refuse(err)
	}
	instructions := countInstructions(parsed)
	if instructions > maxRegexInstructions {
		return refuse("its repetitions make it too large")
	}
	compiled, err := regexp.Compile(`^(?:` + parsed.String() + `)$`)
	if err != nil {
		return refuse(err)
	}
	return matcher{compiled, instructions}, nil
}

// countInstructions estimates the size of an expression without paying to compile it.
func countInstructions(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += countInstructions(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return size
}

// pattern is a regular expression in a group. It lasts while it has subscribers or a record.
type pattern struct {
	group       *consumerGroup
	regex       string
	subscribers int
	matches     *matchesValue // nil until it has been resolved
	sight       Sight

	queued   *list.Element // nil unless it waits for the resolver
	suspects []string      // the names to test then, shared; nil for every topic
}

func (p *pattern) topics() []string {
	if p == nil || p.matches == nil {
		return nil
	}
	return p.matches.topics
}

func (g *consumerGroup) setMatches(regex string, matches *matchesValue) {
	g.changePattern(regex, func(p *pattern) { p.matches = matches })
	g.checkedAt = 0
}

// lendSight has a pattern resolved anew by a subscriber's rights, if any rights have changed.
// As in Kafka its subscribers share the result, so they should have the same.
func (g *consumerGroup) lendSight(regex string, sight Sight) {
	if p := g.patterns.get(regex); p != nil && sight.Sees != nil && (p.sight.Sees == nil || p.sight.Version < sight.Version) {
		p.sight = sight
		g.m.suspect(p, nil)
	}
}

func (g *consumerGroup) changePattern(regex string, change func(*pattern)) {
	p := g.patterns.get(regex)
	if p == nil {
		p = &pattern{group: g, regex: strings.Clone(regex)}
		g.patterns.put(p.regex, p)
		g.m.suspect(p, nil)
	} else {
		g.m.charge(-p.sizeBytes())
	}
	if change(p); p.subscribers > 0 || p.matches != nil {
		g.m.charge(p.sizeBytes())
		return
	}
	g.patterns.remove(regex)
	g.m.resolver.forget(p)
}

// resolver matches a machine's patterns against topic names, one pattern at a
// time and in short turns, so that a costly one delays no heartbeat for long.
type resolver struct {
	queue list.List // of *pattern
	turn  timer
	job   *matchJob // nil between patterns
}

type matchJob struct {
	pattern  *pattern
	matcher  matcher
	untested []string
	matched  []string
}

func (r *resolver) forget(p *pattern) {
	if p.queued != nil {
		r.queue.Remove(p.queued)
		p.queued = nil
	}
	if r.job != nil && r.job.pattern == p {
		r.job = nil
	}
}

// suspect has a pattern tested against some names, or with nil against all.
func (m *machine) suspect(p *pattern, names []string) {
	if m.guarded && p.sight.Sees == nil {
		return // it keeps its matches until a subscriber's next heartbeat
	}
	if p.queued != nil {
		p.suspects = nil
		return
	}
	p.queued, p.suspects = m.resolver.queue.PushBack(p), names
	if !m.resolver.turn.isSet() {
		m.after(&m.resolver.turn, 0, func() { m.resolve(matchStepsPerTurn) })
	}
}

// topicsChanged is the event for topics that were created, grown or deleted.
// Groups take note of it at their next heartbeat.
func (m *machine) topicsChanged(names []string) {
	m.topicsVersion++
	var subscribed []*consumerGroup
	for _, g := range m.groups.entries {
		if g.consumer != nil && g.consumer.patterns.size() > 0 {
			subscribed = append(subscribed, g.consumer)
		}
	}
	slices.SortFunc(subscribed, func(a, b *consumerGroup) int { return strings.Compare(a.id, b.id) })
	for _, g := range subscribed {
		for _, regex := range slices.Sorted(maps.Keys(g.patterns.entries)) {
			m.suspect(g.patterns.get(regex), names)
		}
	}
}

// resolve works through the queue until it has spent its steps.
func (m *machine) resolve(steps int) {
	r := &m.resolver
	pause := func(delay time.Duration) { m.after(&r.turn, delay, func() { m.resolve(matchStepsPerTurn) }) }
	if r.job == nil {
		if r.queue.Len() == 0 {
			return
		}
		p, _ := r.queue.Remove(r.queue.Front()).(*pattern)
		r.job = m.newMatchJob(p)
		steps -= 100 * r.job.matcher.instructions // for compiling it
	}
	job := r.job
	for ; steps > 0 && len(job.untested) > 0; job.untested = job.untested[1:] {
		name := job.untested[0]
		if job.matcher.MatchString(name) {
			job.matched = append(job.matched, name)
		}
		steps -= job.matcher.instructions * len(name)
	}
	if len(job.untested) > 0 || steps <= 0 {
		pause(matchPause)
		return
	}
	r.job = nil
	job.pattern.storeMatches(job.matched, func(err error) {
		if err != nil {
			m.suspect(job.pattern, nil)
			pause(retryDelay)
			return
		}
		m.after(&r.turn, 0, func() { m.resolve(steps) })
	})
}

func (m *machine) newMatchJob(p *pattern) *matchJob {
	job := &matchJob{pattern: p, untested: p.suspects, matched: slices.Clone(p.topics())}
	if p.suspects == nil {
		job.untested = m.topicNames()
	}
	p.queued, p.suspects = nil, nil
	var err error
	if job.matcher, err = compileMatcher(p.regex); err != nil {
		job.untested = nil // a broker with other limits stored it; it keeps what it matched there
	}
	return job
}

func (p *pattern) storeMatches(names []string, done func(error)) {
	g := p.group
	topics := topicSet(slices.DeleteFunc(names, func(name string) bool {
		_, partitionCount := g.m.topics(name)
		return partitionCount == 0 || p.sight.Sees != nil && !p.sight.Sees(name)
	}))
	if p.matches != nil && slices.Equal(topics, p.matches.topics) {
		done(nil)
		return
	}
	if err := g.m.admit(g.id, topicNamesBytes(topics)-topicNamesBytes(p.topics())); err != nil {
		done(err)
		return
	}
	g.m.storeAndApply([]record{g.record(patternKeyType, p.regex, &matchesValue{topics, g.m.now.UnixMilli()})}, func(err error) {
		if err != nil {
			done(err)
			return
		}
		g.advanceEpoch(func(error) { done(nil) }) // the next heartbeat makes up for a failure
	})
}
