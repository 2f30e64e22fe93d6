package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// Dynamic is the broker settings that were set on the running cluster, as they bear on one broker.
type Dynamic struct {
	Own     map[string]string // for this broker alone
	Default map[string]string // for every broker
}

// With returns the settings that the broker was started with, under those of d.
// They are not checked together: the start may have changed since they were stored.
func (b *Broker) With(d Dynamic) *Broker {
	next := &Broker{Ignored: b.Ignored, defaults: b.defaults, given: b.given, dynamic: d}
	next.settle()
	return next
}

// CheckDynamic validates what one broker, or with clusterWide all of them, would
// be given while running, and returns it in the form to store.
func CheckDynamic(overrides map[string]string, clusterWide bool) (map[string]string, error) {
	if len(overrides) == 0 {
		return nil, nil
	}
	checked := make(map[string]string)
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		d, normal, err := checkDynamic(name, overrides[name])
		if err != nil {
			return nil, errcode.New(errcode.InvalidRequest, "%v", err)
		}
		checked[d.name] = normal
	}
	// Every replica of a partition must agree on when a write is committed.
	if _, set := checked["min.insync.replicas"]; set && !clusterWide {
		return nil, errcode.New(errcode.InvalidConfig, "min.insync.replicas can be set for all brokers or for a topic, but not for one broker")
	}
	return checked, nil
}

func checkDynamic(name, text string) (d *definition, normal string, err error) {
	if d, err = findBrokerSetting(name, text); err != nil {
		return nil, "", err
	}
	if !d.dynamic {
		return nil, "", readOnly(name)
	}
	if normal, err = d.normalize(text); err == nil && name == addressLimitsName {
		err = checkDynamicAddressLimits(normal)
	}
	return d, normal, err
}

func readOnly(name string) error {
	if base := BaseName(name); strings.HasPrefix(base, "ssl.key") || strings.HasPrefix(base, "ssl.trust") {
		return fmt.Errorf("%s cannot change while the broker runs; replace the content of the store's file, which is then read again", name)
	}
	if strongest := alternativesOf(name)[0]; strongest != name {
		return fmt.Errorf("%s cannot change while the broker runs; set %s instead", name, strongest)
	}
	return fmt.Errorf("%s cannot change while the broker runs; restart the broker with --set", name)
}
