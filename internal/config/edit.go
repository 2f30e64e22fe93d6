package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// Scope is what a setting belongs to, numbered as Kafka's resource types.
type Scope int8

// The scopes that have settings.
const (
	ScopeTopic  Scope = 2
	ScopeBroker Scope = 4
	ScopeGroup  Scope = 32
)

// Op is a way to change one setting, numbered as on Kafka's wire.
type Op int8

// Append and Subtract are for lists.
const (
	OpSet      Op = 0
	OpDelete   Op = 1
	OpAppend   Op = 2
	OpSubtract Op = 3
)

// Edit is a change to one setting.
type Edit struct {
	Name  string
	Op    Op
	Value *string // nil only for OpDelete
}

// Edited returns a copy of overrides with the edits made. The values are still
// to be checked. Deleting what is not set is no fault.
func (s Scope) Edited(overrides map[string]string, edits []Edit) (map[string]string, error) {
	if err := checkEdits(edits); err != nil {
		return nil, err
	}
	edited := make(map[string]string, len(overrides)+len(edits))
	maps.Copy(edited, overrides)
	for _, e := range edits {
		switch e.Op {
		case OpSet:
			edited[e.Name] = *e.Value
		case OpDelete:
			delete(edited, e.Name)
		case OpAppend, OpSubtract:
			list, err := s.editedList(overrides, e)
			if err != nil {
				return nil, err
			}
			edited[e.Name] = list
		}
	}
	return edited, nil
}

func checkEdits(edits []Edit) error {
	seen := make(map[string]bool, len(edits))
	for _, e := range edits {
		switch {
		case seen[e.Name]:
			return errcode.New(errcode.InvalidRequest, "the request changes %.100q more than once", e.Name)
		case e.Op < OpSet || e.Op > OpSubtract:
			return errcode.New(errcode.InvalidRequest, "%d is not a way to change a setting", e.Op)
		case e.Value == nil && e.Op != OpDelete:
			return errcode.New(errcode.InvalidRequest, "the setting %.100q has a null value", e.Name)
		}
		seen[e.Name] = true
	}
	return nil
}

// editedList starts, as Kafka does, from the built-in default of a list that is not overridden.
func (s Scope) editedList(overrides map[string]string, e Edit) (string, error) {
	d := s.table().byName[e.Name]
	if d == nil || d.kind != typeList {
		return "", errcode.New(errcode.InvalidConfig, "%.100q is not a list setting, so it can only be set or deleted", e.Name)
	}
	current, overridden := overrides[e.Name]
	if !overridden && d.fallback != unset {
		current = d.fallback
	}
	list, given := items(current), items(normalizeList(*e.Value))
	present := make(map[string]bool)
	if e.Op == OpSubtract {
		for _, item := range given {
			present[item] = true
		}
		return strings.Join(slices.DeleteFunc(list, func(item string) bool { return present[item] }), ","), nil
	}
	for _, item := range list {
		present[item] = true
	}
	for _, item := range given {
		if !present[item] {
			list, present[item] = append(list, item), true
		}
	}
	return strings.Join(list, ","), nil
}

func (s Scope) table() table {
	switch s {
	case ScopeTopic:
		return topicSettings
	case ScopeGroup:
		return groupSettings
	default:
		return brokerSettings
	}
}

// check validates the overrides of a topic or group and returns them in the form to store.
func (t table) check(owner string, overrides map[string]string) (map[string]string, error) {
	if len(overrides) == 0 {
		return nil, nil
	}
	checked := make(map[string]string, min(len(overrides), len(t.all)))
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		d, ok := t.byName[name]
		if !ok {
			return nil, errcode.New(errcode.InvalidConfig, "unknown %s setting %.100q%s", owner, name, suggestion(name, t))
		}
		normal, err := d.normalize(overrides[name])
		if err != nil {
			return nil, errcode.New(errcode.InvalidConfig, "%v", err)
		}
		checked[d.name] = normal
	}
	return checked, nil
}
