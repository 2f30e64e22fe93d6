package config

import (
	"maps"
	"strconv"
	"strings"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// groupSettings are what one group may set for itself. Each has the type, default and rule of a broker setting.
var groupSettings = func() table {
	var all []definition
	for _, name := range []string{"consumer.assignment.interval.ms", "consumer.heartbeat.interval.ms", "consumer.session.timeout.ms"} {
		d := *brokerSettings.byName["group."+name]
		d.name, d.inherits, d.dynamic = name, []string{d.name}, false
		all = append(all, d)
	}
	return newTable(all)
}()

// boundsOf names the broker settings between which a group setting must lie.
func boundsOf(name string) (least, most string) {
	rest := strings.TrimPrefix(name, "consumer.")
	return "group.consumer.min." + rest, "group.consumer.max." + rest
}

// CheckGroup is CheckTopic for a group.
func (b *Broker) CheckGroup(overrides map[string]string) (map[string]string, error) {
	checked, err := groupSettings.check("group", overrides)
	if err != nil {
		return nil, err
	}
	v := maps.Clone(b.effective)
	maps.Copy(v, checked)
	for _, d := range groupSettings.all {
		if _, set := checked[d.name]; !set {
			continue
		}
		least, most := boundsOf(d.name)
		if err := checkOrder(v, least, d.name, most); err != nil {
			return nil, errcode.New(errcode.InvalidConfig, "%v", err)
		}
	}
	if g := b.Group(checked); len(checked) > 0 && g.HeartbeatInterval >= g.SessionTimeout {
		return nil, errcode.New(errcode.InvalidConfig, "the heartbeat interval (%v) must be shorter than the session timeout (%v)",
			g.HeartbeatInterval, g.SessionTimeout)
	}
	return checked, nil
}

// Group returns the effective settings of a group, given overrides that CheckGroup returned.
func (b *Broker) Group(overrides map[string]string) Group {
	return Group{
		SessionTimeout:     fromMillis(b.groupMillis(overrides, "consumer.session.timeout.ms")),
		HeartbeatInterval:  fromMillis(b.groupMillis(overrides, "consumer.heartbeat.interval.ms")),
		AssignmentInterval: fromMillis(b.groupMillis(overrides, "consumer.assignment.interval.ms")),
	}
}

// groupMillis holds an override to the bounds, which may have narrowed since it was stored.
func (b *Broker) groupMillis(overrides values, name string) int64 {
	if _, set := overrides[name]; !set {
		return b.effective.number(groupSettings.byName[name].inherits[0])
	}
	least, most := boundsOf(name)
	return min(max(overrides.number(name), b.effective.number(least)), b.effective.number(most))
}

// DescribeGroup is DescribeTopic for a group.
func (b *Broker) DescribeGroup(overrides map[string]string, names []string) []Entry {
	var entries []Entry
	for _, d := range groupSettings.choose(names) {
		value, synonyms := strconv.FormatInt(b.groupMillis(overrides, d.name), 10), b.synonyms(d.inherits)
		if _, set := overrides[d.name]; set {
			synonyms = append([]Synonym{{d.name, value, SourceGroup}}, synonyms...)
		}
		entries = append(entries, d.entry(&value, synonyms))
	}
	return entries
}
