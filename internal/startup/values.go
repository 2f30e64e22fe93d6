package startup

import (
	"slices"
)

// Value is what one setting comes to.
type Value struct {
	Name string
	// Text is nil if the setting is unset or ignored. A value that is not understood may be a secret, so it is never kept.
	Text    *string
	Ignored bool
	Source
}

// listValues lists the flags, then the settings that act, then those that were given and do not.
func (p *Plan) listValues(options []option) {
	for _, o := range options {
		p.Values = append(p.Values, Value{Name: o.key, Text: new(o.text()), Source: p.given[o.key].Source})
	}
	for _, entry := range p.Settings.Describe(nil) {
		value := Value{Name: entry.Name, Text: entry.Value, Source: p.given[entry.Name].Source}
		if other, isID := map[string]string{"node.id": "broker.id", "broker.id": "node.id"}[entry.Name]; isID && value.Kind == Default {
			if _, hasID := p.nodeID(); hasID {
				value.Source = p.given[other].via(other)
			}
		}
		if !slices.Contains(p.Settings.Ignored, entry.Name) {
			p.Values = append(p.Values, value)
		}
	}
	for _, name := range p.order {
		if given, inForce := p.given[name]; inForce && (retired(name) || slices.Contains(p.Settings.Ignored, name)) {
			p.Values = append(p.Values, Value{Name: name, Ignored: true, Source: given.Source})
		}
	}
}
