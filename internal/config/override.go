package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ListenerPrefix begins a setting for one listener: listener.name.NAME.[MECHANISM.]SETTING, all in lower case.
const ListenerPrefix = "listener.name."

// override is such a name in its parts.
type override struct{ listener, mechanism, setting string }

func parseOverride(name string) (o override, ok bool) {
	rest, prefixed := strings.CutPrefix(name, ListenerPrefix)
	o.listener, o.setting, ok = strings.Cut(rest, ".")
	mechanism, setting, _ := strings.Cut(o.setting, ".")
	if slices.Contains(mechanisms, strings.ToUpper(mechanism)) || strings.EqualFold(mechanism, "gssapi") || strings.EqualFold(mechanism, "oauthbearer") {
		o.mechanism, o.setting = mechanism, setting
	}
	return o, prefixed && ok && nameSyntax.MatchString(o.listener)
}

func (o override) String() string {
	return ListenerPrefix + o.listener + "." + strings.TrimPrefix(o.mechanism+"."+o.setting, ".")
}

// definition is that of the setting, under the whole name and without a default.
func (o override) definition() (*definition, error) {
	name, base := o.String(), plainBrokerSetting(o.setting)
	switch {
	case name != strings.ToLower(name):
		return nil, fmt.Errorf("%.200q is passed over by Kafka; write it in lower case, or remove it", name)
	case o.mechanism != "" && !slices.Contains(mechanisms, strings.ToUpper(o.mechanism)):
		return nil, fmt.Errorf("setting %.200q is not supported: %s", name, noKerberosOrOAuth)
	case base == nil:
		if near := o.nearest(); near != "" {
			return nil, fmt.Errorf("unknown setting %.200q; did you mean %s?", name, near)
		}
		return nil, fmt.Errorf("unknown setting %.200q", name)
	case o.mechanism != "" && o.setting != jaasName && o.setting != reauthName:
		return nil, fmt.Errorf("%s cannot be set for one mechanism; set %s", o.setting, override{o.listener, "", o.setting})
	case !base.perListener && !base.inert:
		return nil, fmt.Errorf("%s cannot be set for one listener; set it without the prefix %s%s", o.setting, ListenerPrefix, o.listener)
	}
	d := *base
	d.name, d.fallback = name, unset
	if o.setting == jaasName && o.mechanism != "" {
		d.check, d.inert = checkLoginFor(o.mechanism), o.mechanism != "plain"
	}
	return &d, nil
}

// nearest returns the name that a typo in the mechanism or the setting is likely to stand for, or none.
func (o override) nearest() string {
	var all []definition
	for _, d := range brokerSettings.all {
		if d.perListener {
			all = append(all, definition{name: d.name})
		}
	}
	for _, mechanism := range mechanisms {
		prefix := strings.ToLower(mechanism) + "."
		all = append(all, definition{name: prefix + jaasName}, definition{name: prefix + reauthName})
	}
	prefix := ListenerPrefix + o.listener + "."
	if near := nearest(strings.TrimPrefix(o.String(), prefix), newTable(all)); near != "" {
		return prefix + near
	}
	return ""
}

// overridesOf returns what is set for one listener, without its prefix.
func (b *Broker) overridesOf(listener string) values {
	own := values{}
	for name, value := range b.effective {
		if rest, found := strings.CutPrefix(name, ListenerPrefix+strings.ToLower(listener)+"."); found {
			own[rest] = value
		}
	}
	return own
}

// checkOverrides finds a misspelt listener, which would leave the real one without the setting.
func (b *Broker) checkOverrides() error {
	for _, name := range slices.Sorted(maps.Keys(b.given)) {
		if o, ok := parseOverride(name); ok {
			if _, err := b.ProtocolOf(strings.ToUpper(o.listener)); err != nil {
				return fmt.Errorf("%s is for a listener %s, which listener.security.protocol.map does not have", name, strings.ToUpper(o.listener))
			}
		}
	}
	return nil
}

// IsSet reports whether any setting that begins so was given at start, for all listeners or for one, and acts.
func (b *Broker) IsSet(prefix string) (name string, isSet bool) {
	for _, name := range slices.Sorted(maps.Keys(b.given)) {
		if strings.HasPrefix(BaseName(name), prefix) && !slices.Contains(b.Ignored, name) {
			return name, true
		}
	}
	return "", false
}

// BaseName returns a setting's name without any prefix for a listener or mechanism.
func BaseName(name string) string {
	if o, ok := parseOverride(name); ok {
		return o.setting
	}
	return name
}
