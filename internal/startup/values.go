package startup

import (
	"slices"
)

// Value is what one setting comes to.
type Value struct {
	Name string
	// Text is nil if the setting is unset, ignored or hidden. A value that is not understood may be a secret, so it is never kept.
	Text    *string
	Ignored bool
	// Hidden is set for a secret that has a value.
	Hidden bool
	Source
}

// listValues lists the flags, then the settings that act, then those that were given and do not.
func (p *Plan) listValues(options []option) {
	for _, o := range options {
		p.Values = append(p.Values, p.valueOf(o.key, new(o.text())))
	}
	for _, entry := range p.Settings.Describe(nil) {
		value := p.valueOf(entry.Name, entry.Value)
		value.Hidden = value.Hidden || entry.Sensitive && value.Kind != Default
		if moved := p.given[kafkaListenKey]; entry.Name == "listeners" && moved.text != "" {
			value.Source = moved.Source
		} else if entry.Name == "listeners" && entry.Value == nil {
			value.Text = new(p.Ports[0].String())
		}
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

// valueOf hides what a provider gave, since that is how secrets are kept out of the file.
func (p *Plan) valueOf(name string, text *string) Value {
	given := p.given[name]
	if given.referred {
		return Value{Name: name, Hidden: true, Source: given.Source}
	}
	return Value{Name: name, Text: text, Source: given.Source}
}
