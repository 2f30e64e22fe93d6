package harness

import (
	"maps"
	"slices"
)

// addListeners extends the setting "listeners" with a free address for each name, and returns those.
func addListeners(settings, protocols map[string]string) (map[string]string, error) {
	addrs := map[string]string{}
	settings["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT"
	for _, name := range slices.Sorted(maps.Keys(protocols)) {
		addr, err := FreeAddr()
		if err != nil {
			return nil, err
		}
		addrs[name] = addr
		settings["listeners"] += "," + name + "://" + addr
		settings["listener.security.protocol.map"] += "," + name + ":" + protocols[name]
	}
	return addrs, nil
}
