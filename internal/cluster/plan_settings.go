package cluster

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// ErrScope refuses a resource that has no settings.
var ErrScope = errcode.New(errcode.InvalidRequest, "only topics, brokers and groups have settings")

// maxBrokerOverrideBytes caps one broker's settings, and the defaults of all. Their names
// are not a fixed set, since a listener's settings may name any listener.
const maxBrokerOverrideBytes = 128 << 10

var errOverrideBytes = errcode.New(errcode.PolicyViolation, "the settings of all topics and groups would exceed %d bytes", maxOverrideBytes)

// Resource is something that has settings. A broker's name is its id, or empty for the defaults of all brokers.
type Resource struct {
	Scope config.Scope
	Name  string
}

// Alteration asks to change the settings of one resource.
type Alteration struct {
	Resource
	Edits []config.Edit
	// Replace drops every override that Edits do not set.
	Replace bool
}

func (a *Alteration) edited(overrides map[string]string) (map[string]string, error) {
	if a.Replace {
		overrides = nil
	}
	return a.Scope.Edited(overrides, a.Edits)
}

func (a *Alteration) concernsOnlyRetention() bool {
	return !slices.ContainsFunc(a.Edits, func(e config.Edit) bool {
		return !strings.Contains(e.Name, "retention.") && !strings.HasSuffix(e.Name, "cleanup.policy")
	})
}

// planAlterations decides which settings to change. Its checks run in Kafka's order.
func planAlterations(im *Image, alterations []Alteration) []decision {
	resourceOf := func(a *Alteration) Resource { return a.Resource }
	return decideEach(im, alterations, resourceOf, func(im *Image, a *Alteration) (*record, error) {
		var plan func(*Image, *Alteration) (next *settingsRecord, older map[string]string, err error)
		switch a.Scope {
		case config.ScopeTopic:
			plan = planTopicSettings
		case config.ScopeBroker:
			plan = planBrokerSettings
		case config.ScopeGroup:
			plan = planGroupSettings
		default:
			return nil, ErrScope
		}
		next, older, err := plan(im, a)
		if err != nil || maps.Equal(next.Overrides, older) {
			return nil, err
		}
		return &record{SettingsReplaced: next}, nil
	})
}

func planTopicSettings(im *Image, a *Alteration) (next *settingsRecord, older map[string]string, err error) {
	t := im.Topic(a.Name)
	if t != nil {
		older = t.Overrides
	}
	overrides, err := a.edited(older)
	if err != nil {
		return nil, nil, err
	}
	if a.Name == "" {
		return nil, nil, errcode.New(errcode.InvalidRequest, "name a topic; the defaults for all topics are broker settings")
	}
	if err = CheckTopicName(a.Name); err != nil {
		return nil, nil, err
	}
	if overrides, err = im.Settings.CheckTopic(overrides); err != nil {
		return nil, nil, err
	}
	switch {
	case t == nil:
		return nil, nil, errUnknownName
	case IsInternal(t.Name) && t.Config.Compact && !im.Settings.Topic(overrides).Compact:
		return nil, nil, errcode.New(errcode.PolicyViolation, "%s must stay compacted, or retention would drop the broker's own state", t.Name)
	case !im.hasRoomFor(textBytes(overrides) - textBytes(older)):
		return nil, nil, errOverrideBytes
	}
	return &settingsRecord{Topic: (*storedID)(&t.ID), Overrides: overrides}, older, nil
}

// CheckGroupName returns INVALID_REQUEST for a group that cannot have settings.
func CheckGroupName(name string) error {
	if name == "" || len(name) > math.MaxInt16 || !utf8.ValidString(name) {
		return errcode.New(errcode.InvalidRequest, "a group's name must be 1 to %d bytes of UTF-8", math.MaxInt16)
	}
	return nil
}

func planGroupSettings(im *Image, a *Alteration) (next *settingsRecord, older map[string]string, err error) {
	older = im.GroupOverrides(a.Name)
	overrides, err := a.edited(older)
	if err == nil {
		err = CheckGroupName(a.Name)
	}
	if err == nil {
		overrides, err = im.Settings.CheckGroup(overrides)
	}
	if err != nil {
		return nil, nil, err
	}
	growth := (&groupOverrides{a.Name, overrides}).usage().minus(im.groups.get(a.Name).usage())
	if !im.hasRoomFor(growth.overrideBytes) {
		return nil, nil, errOverrideBytes
	}
	return &settingsRecord{Group: &a.Name, Overrides: overrides}, older, nil
}

func planBrokerSettings(im *Image, a *Alteration) (next *settingsRecord, older map[string]string, err error) {
	id := int32(everyBroker)
	if a.Name != "" {
		i := slices.IndexFunc(im.Brokers, func(b Broker) bool { return strconv.Itoa(int(b.ID)) == a.Name })
		if i < 0 {
			return nil, nil, errcode.New(errcode.InvalidRequest, "no broker has the id %.100q; an empty name stands for all brokers", a.Name)
		}
		id = im.Brokers[i].ID
	}
	older = im.brokerOverrides[id]
	overrides, err := a.edited(older)
	if err == nil {
		overrides, err = config.CheckDynamic(overrides, id == everyBroker)
	}
	if err != nil {
		return nil, nil, err
	}
	if sizeBytes := textBytes(overrides); sizeBytes > max(maxBrokerOverrideBytes, textBytes(older)) {
		return nil, nil, errcode.New(errcode.PolicyViolation, "the broker's settings would take %d bytes, and the limit is %d", sizeBytes, maxBrokerOverrideBytes)
	}
	for _, b := range im.Brokers {
		dynamic := config.Dynamic{Own: im.brokerOverrides[b.ID], Default: im.brokerOverrides[everyBroker]}
		switch id {
		case everyBroker:
			dynamic.Default = overrides
		case b.ID:
			dynamic.Own = overrides
		default:
			continue
		}
		if err := im.Settings.With(dynamic).CheckTogether(); err != nil {
			return nil, nil, errcode.New(errcode.InvalidRequest, "on broker %d, %v", b.ID, err)
		}
	}
	return &settingsRecord{Broker: &id, Overrides: overrides}, older, nil
}

func (im *Image) hasRoomFor(moreOverrideBytes int) bool {
	return moreOverrideBytes <= 0 || im.usage.overrideBytes+moreOverrideBytes <= maxOverrideBytes
}
