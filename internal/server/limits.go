package server

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
)

// lookUpTimeout bounds the wait for each host name in max.connections.per.ip.overrides.
const lookUpTimeout = 10 * time.Second

// hostNames has the name that each address was looked up by at start.
type hostNames map[netip.Addr]string

func lookUpHosts(ctx context.Context, limits *config.Connections) (hostNames, error) {
	names := hostNames{}
	for host := range limits.ByHost {
		bounded, cancel := context.WithTimeout(ctx, lookUpTimeout)
		addresses, err := net.DefaultResolver.LookupNetIP(bounded, "ip", host)
		cancel()
		if err != nil {
			return nil, fmt.Errorf("max.connections.per.ip.overrides: %w", err)
		}
		for _, address := range addresses {
			names[address.Unmap()] = host
		}
	}
	return names, nil
}

// limitFor returns how many connections an address may have.
func (names hostNames) limitFor(limits *config.Connections, address netip.Addr) int {
	address = address.WithZone("")
	if limit, found := limits.ByAddress[address]; found {
		return limit
	}
	if limit, found := limits.ByHost[names[address]]; found {
		return limit
	}
	return limits.PerAddress
}
