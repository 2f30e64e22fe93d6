package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Source says where a value comes from, numbered as on Kafka's wire.
type Source int8

// The sources, from the strongest to the weakest.
const (
	SourceTopic   Source = 1
	SourceGroup   Source = 8
	SourceBroker  Source = 2 // set on the running cluster, for this broker
	SourceCluster Source = 3 // set on the running cluster, for every broker
	SourceStatic  Source = 4
	SourceDefault Source = 5
)

// Entry describes one setting in force.
type Entry struct {
	Name   string
	Value  *string // nil when unset
	Source Source
	Type   Type
	Doc    string
	// ReadOnly is set when only a restart can change the value.
	ReadOnly bool
	// Sensitive is set for a secret. Its Value is then nil, and those of its synonyms are empty.
	Sensitive bool
	// Synonyms are all the values that bear on the setting, strongest first.
	Synonyms []Synonym
}

// Synonym is a value that a setting has under one name from one source.
type Synonym struct {
	Name   string
	Value  string
	Source Source
}

// DescribeTopic lists the settings of a topic with the given overrides, in
// order of name. With no names it lists them all; unknown names are skipped.
func (b *Broker) DescribeTopic(overrides map[string]string, names []string) []Entry {
	var entries []Entry
	for _, d := range topicSettings.choose(names) {
		value, overridden := overrides[d.name]
		if d.hidden && !overridden {
			continue
		}
		synonyms := b.synonyms(d.inherits)
		// Kafka lists no synonyms when all there is to show is an alternative's default.
		if len(synonyms) > 0 && synonyms[0].Source == SourceDefault && synonyms[0].Name != d.inherits[0] {
			synonyms = nil
		}
		if overridden {
			synonyms = slices.Insert(synonyms, 0, Synonym{d.name, value, SourceTopic})
		} else {
			value = b.topicDefaults[d.name]
		}
		entries = append(entries, d.entry(&value, synonyms))
	}
	return entries
}

// Describe lists the broker's settings as DescribeTopic does a topic's. Those
// that have no counterpart here are listed only if they were set on the running cluster.
func (b *Broker) Describe(names []string) []Entry {
	chosen := brokerSettings.choose(names)
	for _, d := range foreignSettings().choose(names) {
		if len(b.synonyms([]string{d.name})) > 0 {
			chosen = append(chosen, d)
		}
	}
	for name := range b.effective {
		if strings.HasPrefix(name, ListenerPrefix) && (len(names) == 0 || slices.Contains(names, name)) {
			if d := brokerSetting(name); d != nil { // a newer broker may have stored it
				chosen = append(chosen, d)
			}
		}
	}
	slices.SortFunc(chosen, func(a, b *definition) int { return strings.Compare(a.name, b.name) })

	var entries []Entry
	for _, d := range chosen {
		// Stronger alternatives are left out: the entry is about this name.
		synonyms := b.synonyms(alternativesOf(d.name))
		var value *string
		if own := slices.IndexFunc(synonyms, func(s Synonym) bool { return s.Name == d.name }); own >= 0 {
			synonyms = synonyms[own:]
			value = new(synonyms[0].Value)
		} else {
			synonyms = nil
		}
		if d.name == "broker.id" {
			value = new(strconv.Itoa(int(b.NodeID)))
		}
		entry := d.entry(value, synonyms)
		entry.ReadOnly = !d.dynamic
		entries = append(entries, entry)
	}
	return entries
}

// DescribeClusterDefaults lists the settings that were set for every broker of the running cluster.
func (b *Broker) DescribeClusterDefaults(names []string) []Entry {
	entries := b.With(Dynamic{Default: b.dynamic.Default}).Describe(names)
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Source != SourceCluster })
}

// alternativesOf returns the broker settings that feed the same topic setting as name, itself included.
func alternativesOf(name string) []string {
	for i := range topicSettings.all {
		if inherits := topicSettings.all[i].inherits; slices.Contains(inherits, name) {
			return inherits
		}
	}
	return []string{name}
}

// synonyms lists the values of the named broker settings, source by source.
func (b *Broker) synonyms(names []string) []Synonym {
	var all []Synonym
	for _, l := range b.layers() {
		for _, name := range names {
			if value, ok := l.values[name]; ok {
				all = append(all, Synonym{name, value, l.source})
			}
		}
	}
	for _, name := range names {
		if value := cmp.Or(b.defaults[name], brokerSetting(name).fallback); value != unset {
			all = append(all, Synonym{name, value, SourceDefault})
		}
	}
	return all
}

func (d *definition) entry(value *string, synonyms []Synonym) Entry {
	e := Entry{Name: d.name, Value: value, Source: SourceDefault, Type: d.kind, Doc: d.doc, Synonyms: synonyms}
	if len(synonyms) > 0 {
		e.Source = synonyms[0].Source
	}
	if e.Sensitive = d.kind == typePassword; e.Sensitive {
		e.Value = nil
		for i := range e.Synonyms {
			e.Synonyms[i].Value = ""
		}
	}
	if d.inert {
		e.Doc = strings.TrimSpace(e.Doc + " It has no effect in Penstock.")
	}
	return e
}

// choose returns the named definitions once each, or all of them for no names.
func (t table) choose(names []string) []*definition {
	var chosen []*definition
	for i := range t.all {
		if len(names) == 0 || slices.Contains(names, t.all[i].name) {
			chosen = append(chosen, &t.all[i])
		}
	}
	return chosen
}
