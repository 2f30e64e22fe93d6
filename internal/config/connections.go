package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

const addressLimitsName = "max.connections.per.ip.overrides"

// ConnectionLimits are the limits of the broker or of a listener. Zero is no limit.
type ConnectionLimits struct{ Open, PerSecond int }

// Connections holds the limits on clients' connections.
type Connections struct {
	ConnectionLimits
	// ByListener has an entry for each name with a limit of its own.
	ByListener map[string]ConnectionLimits
	// PerAddress holds unless ByAddress or ByHost has an entry. In these three, zero allows none.
	PerAddress int
	ByAddress  map[netip.Addr]int
	ByHost     map[string]int
}

func limitsIn(v values, prefix string) ConnectionLimits {
	limits := ConnectionLimits{Open: int(v.number(prefix + "max.connections"))}
	if rate := v[prefix+"max.connection.creation.rate"]; rate != maxInt {
		limits.PerSecond = int(integer(rate))
	}
	return limits
}

func newConnections(v values) Connections {
	c := Connections{ConnectionLimits: limitsIn(v, ""), PerAddress: int(v.number("max.connections.per.ip"))}
	_ = c.readOverrides(v[addressLimitsName]) // it has been checked
	for name := range v {
		if o, ok := parseOverride(name); ok && strings.HasPrefix(o.setting, "max.connection") {
			put(&c.ByListener, strings.ToUpper(o.listener), limitsIn(v, ListenerPrefix+o.listener+"."))
		}
	}
	return c
}

func (c *Connections) readOverrides(list string) error {
	for _, entry := range Items(list) {
		colon := strings.LastIndexByte(entry, ':')
		host := strings.Trim(entry[:max(colon, 0)], "[] ")
		count, err := strconv.ParseUint(strings.TrimSpace(entry[colon+1:]), 10, 31)
		if err != nil || host == "" || !hostSyntax.MatchString(host) {
			return fmt.Errorf("%.100q is not HOST:COUNT", entry)
		}
		if address, err := netip.ParseAddr(host); err == nil {
			put(&c.ByAddress, address.Unmap().WithZone(""), int(count))
		} else {
			put(&c.ByHost, host, int(count))
		}
	}
	return nil
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func checkAddressLimits(list string) error { return new(Connections).readOverrides(list) }

// checkDynamicAddressLimits refuses host names: a change is in force when it is acknowledged, and a look-up can hang or fail.
func checkDynamicAddressLimits(list string) error {
	var c Connections
	if err := c.readOverrides(list); err != nil || len(c.ByHost) == 0 {
		return err
	}
	return errors.New(addressLimitsName + " takes host names only at start; give IP addresses")
}

func (c *Connections) checkTogether() error {
	if c.PerAddress == 0 && len(c.ByAddress)+len(c.ByHost) == 0 {
		return errors.New("max.connections.per.ip is 0, so nobody could connect; set " + addressLimitsName + " too")
	}
	return nil
}
