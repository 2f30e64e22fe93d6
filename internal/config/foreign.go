package config

import (
	_ "embed"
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
	// Kafka heeds it only under the prefix of a listener and mechanism.
	return newTable(append(all, definition{name: jaasName, kind: typePassword, fallback: unset, inert: true, check: checkLoginFor("")}))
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

const (
	noKerberosOrOAuth = "there is no Kerberos or OAuth; use SCRAM, PLAIN or client certificates"
	noPlugIns         = "Java plug-ins cannot be loaded"
	defaultPrincipals = "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"
)

// refusals hold under a listener's prefix too. The first that covers a name decides.
var refusals = []refusal{
	{
		names: []string{
			"alter.config.policy.class.name", "create.topic.policy.class.name", "client.quota.callback.class",
			"sasl.client.callback.handler.class", "sasl.login.callback.handler.class", "sasl.login.class", "sasl.server.callback.handler.class",
			"security.providers", "ssl.engine.factory.class", "ssl.provider",
		},
		reason:   noPlugIns,
		harmless: empty,
	},
	{
		names:    []string{"principal.builder.class"},
		reason:   noPlugIns + "; ssl.principal.mapping.rules can rename the holders of certificates",
		harmless: rule{"Kafka's default", oneOf("", defaultPrincipals).allows},
	},
	{names: []string{"sasl.kerberos.", "sasl.login.", "sasl.oauthbearer."}, reason: noKerberosOrOAuth},
	{
		names:    []string{"sasl.mechanism.controller.protocol", "sasl.mechanism.inter.broker.protocol"},
		reason:   noKerberosOrOAuth,
		harmless: oneOf(mechanisms...),
	},
	{names: []string{"config.providers"}, reason: "references are filled in only by the penstock command", harmless: empty},
	{names: []string{"delegation.token."}, reason: "there are no delegation tokens; give each job a SCRAM user"},
	{names: []string{"remote.log.storage.system.enable"}, reason: "there is no tiered storage", harmless: off},
	{names: []string{"transaction.two.phase.commit.enable"}, reason: "there is no two-phase commit", harmless: off},
}

// Placing are the settings that say where a broker stores and votes. The command turns them into options, so the broker has no use for them.
var Placing = []string{
	"log.dir", "log.dirs", "metadata.log.dir",
	"process.roles", "controller.quorum.voters", "controller.quorum.bootstrap.servers",
}

func refusalOf(name string) *refusal {
	covers := func(pattern string) bool {
		return name == pattern || strings.HasSuffix(pattern, ".") && strings.HasPrefix(name, pattern)
	}
	for i := range refusals {
		if slices.ContainsFunc(refusals[i].names, covers) {
			return &refusals[i]
		}
	}
	return nil
}
