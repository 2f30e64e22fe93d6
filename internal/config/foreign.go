package config

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"
)

//go:embed foreign.txt
var foreignText string

// foreignSettings are Kafka's broker settings that have no counterpart here.
// They are accepted so that an existing configuration can be brought along.
var foreignSettings = sync.OnceValue(func() table {
	types := make(map[string]Type)
	for kind, name := range typeNames {
		types[name] = kind
	}
	var all []definition
	for line := range strings.Lines(foreignText) {
		if fields := strings.Fields(line); !strings.HasPrefix(line, "#") {
			all = append(all, definition{name: fields[0], kind: types[fields[1]], fallback: unset, inert: true, dynamic: len(fields) > 2})
		}
	}
	return newTable(all)
})

// refusal covers Kafka settings that it would be unsafe to ignore, because
// whoever sets them relies on their effect.
type refusal struct {
	names  []string // a name that ends in a dot is a prefix
	reason string
	// harmless, if present, allows the values that ask for nothing.
	harmless rule
}

var (
	empty = rule{"empty", func(v string) bool { return v == "" }}
	off   = rule{"false", func(v string) bool { return strings.EqualFold(v, "false") }}
)

var refusals = []refusal{
	{
		names: []string{
			"ssl.", "sasl.", "delegation.token.", "listener.name.", "principal.builder.class", "security.providers",
		},
		reason: "connections are neither encrypted nor authenticated",
	},
	{
		names:    []string{"security.inter.broker.protocol"},
		reason:   "connections are neither encrypted nor authenticated",
		harmless: rule{"PLAINTEXT", oneOf("PLAINTEXT").allows},
	},
	{
		names:    []string{"listener.security.protocol.map"},
		reason:   "connections are neither encrypted nor authenticated",
		harmless: rule{"a map of each name to PLAINTEXT or to itself", securesNoListener},
	},
	{
		names:    []string{"authorizer.class.name"},
		reason:   "requests are not authorized",
		harmless: empty,
	},
	{names: []string{"super.users", "allow.everyone.if.no.acl.found"}, reason: "requests are not authorized"},
	{
		names: []string{
			"alter.config.policy.class.name", "create.topic.policy.class.name", "client.quota.callback.class", "config.providers",
		},
		reason:   "Java plug-ins cannot be loaded",
		harmless: empty,
	},
	{
		names:  []string{"max.connections.per.ip", "max.connections.per.ip.overrides", "max.connection.creation.rate"},
		reason: "the only limit on connections is max.connections",
	},
	{names: []string{"remote.log.storage.system.enable"}, reason: "there is no tiered storage", harmless: off},
	{names: []string{"transaction.two.phase.commit.enable"}, reason: "there is no two-phase commit", harmless: off},
}

// Placing are the settings that say where a broker listens, stores and votes. The command turns them into options, so the broker has no use for them.
var Placing = []string{
	"listeners", "controller.listener.names", "log.dir", "log.dirs", "metadata.log.dir",
	"process.roles", "controller.quorum.voters", "controller.quorum.bootstrap.servers",
}

func securesNoListener(protocolMap string) bool {
	return !slices.ContainsFunc(items(protocolMap), func(pair string) bool {
		listener, protocol, _ := strings.Cut(pair, ":")
		return protocol != "PLAINTEXT" && protocol != listener
	})
}

// checkRefusals never repeats the value, which may be a password.
func checkRefusals(name, value string) error {
	covers := func(pattern string) bool {
		return name == pattern || strings.HasSuffix(pattern, ".") && strings.HasPrefix(name, pattern)
	}
	for _, r := range refusals {
		if !slices.ContainsFunc(r.names, covers) {
			continue
		}
		if r.harmless.allows == nil || !r.harmless.allows(normalizeList(value)) {
			return fmt.Errorf("setting %q is not supported: %s", name, r.reason)
		}
	}
	return nil
}
