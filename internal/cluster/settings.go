package cluster

import (
	"iter"
	"maps"
	"slices"

	"github.com/penstock-broker/penstock/internal/config"
)

// everyBroker stands for a broker id in the settings that apply to all brokers.
const everyBroker = -1

// groupEntryBytes is what a group's settings cost beyond their text, so that maxOverrideBytes bounds their number.
const groupEntryBytes = 512

// groupOverrides is what one group has set for itself. It is never changed.
type groupOverrides struct {
	id     string
	values map[string]string
}

func (g *groupOverrides) usage() usage {
	if g == nil || len(g.values) == 0 {
		return usage{}
	}
	return usage{overrideBytes: groupEntryBytes + len(g.id) + textBytes(g.values)}
}

// GroupOverrides returns what a group has set for itself, which must not be modified.
func (im *Image) GroupOverrides(groupID string) map[string]string {
	if g := im.groups.get(groupID); g != nil {
		return g.values
	}
	return nil
}

// GroupSettings returns the settings in force for a group, whether or not it exists.
func (im *Image) GroupSettings(groupID string) config.Group {
	if overrides := im.GroupOverrides(groupID); overrides != nil {
		return im.Settings.Group(overrides)
	}
	return im.Settings.Groups.Consumer.Defaults
}

// GroupsWithOverrides yields the id of each group that has settings of its own, in no fixed order.
func (im *Image) GroupsWithOverrides() iter.Seq[string] {
	return func(yield func(string) bool) {
		for g := range im.groups.all() {
			if !yield(g.id) {
				return
			}
		}
	}
}

// replaceSettings changes a draft as r says.
func (im *Image) replaceSettings(r *settingsRecord) {
	switch {
	case r.Topic != nil:
		if t := im.TopicByID(*r.Topic); t != nil {
			next := *t
			next.Overrides, next.Config = r.Overrides, im.Settings.Topic(r.Overrides)
			im.put(&next)
		}
	case r.Group != nil:
		next := &groupOverrides{id: *r.Group, values: r.Overrides}
		im.usage = im.usage.minus(im.groups.get(next.id).usage()).plus(next.usage())
		if len(next.values) == 0 {
			im.groups.delete(next.id)
		} else {
			im.groups.set(next.id, next)
		}
	case r.Broker != nil:
		im.replaceBrokerSettings(*r.Broker, r.Overrides)
	}
}

func (im *Image) replaceBrokerSettings(brokerID int32, overrides map[string]string) {
	all := make(map[int32]map[string]string, len(im.brokerOverrides)+1)
	maps.Copy(all, im.brokerOverrides)
	if all[brokerID] = overrides; len(overrides) == 0 {
		delete(all, brokerID)
	}
	im.brokerOverrides = all

	older := im.Settings
	im.Settings = im.settingsOf(older.NodeID)
	if *im.Settings.Topic(nil) == *older.Topic(nil) {
		return
	}
	for _, t := range slices.Collect(im.Topics()) {
		if inherited := im.Settings.Topic(t.Overrides); *inherited != *t.Config {
			next := *t
			next.Config = inherited
			im.put(&next)
		}
	}
}

// settingsOf takes every broker to have been started with the settings of this one.
func (im *Image) settingsOf(brokerID int32) *config.Broker {
	return im.Settings.With(config.Dynamic{Own: im.brokerOverrides[brokerID], Default: im.brokerOverrides[everyBroker]})
}

// settingsRecords returns the records that give brokers and groups their settings, in a fixed order.
func (im *Image) settingsRecords() (records []record) {
	for _, id := range slices.Sorted(maps.Keys(im.brokerOverrides)) {
		records = append(records, record{SettingsReplaced: &settingsRecord{Broker: &id, Overrides: im.brokerOverrides[id]}})
	}
	for _, id := range slices.Sorted(im.GroupsWithOverrides()) {
		records = append(records, record{SettingsReplaced: &settingsRecord{Group: &id, Overrides: im.GroupOverrides(id)}})
	}
	return records
}
