package config

import (
	"slices"
	"strings"
)

const (
	maxInt = "2147483647"

	standardAuthorizer  = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	zooKeeperAuthorizer = "kafka.security.authorizer.AclAuthorizer"
)

var (
	mechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

	storeType = rule{"JKS, PKCS12 or PEM", func(v string) bool { return oneOf("JKS", "PKCS12", "PEM").allows(strings.ToUpper(v)) }}
	// storePath keeps a key that was pasted under the wrong name out of messages.
	storePath = rule{"a path", func(v string) bool { return !strings.Contains(v, "-----BEGIN") }}

	superUsers = rule{"principals such as User:admin, separated by semicolons", func(v string) bool {
		return !slices.ContainsFunc(principals(v), func(p string) bool {
			name, isUser := strings.CutPrefix(p, "User:")
			return !isUser || name == "" || strings.Contains(normalizeList(name), ",User:")
		})
	}}
)

// listenerSettings say where clients connect, and how many may.
var listenerSettings = []definition{
	{
		name: "advertised.listeners", kind: typeList, fallback: unset, check: checkAdvertised,
		doc: "Where each listener's clients are told to connect, as NAME://HOST:PORT. When unset, the listening address.",
	},
	{
		name: "controller.listener.names", kind: typeList, fallback: unset,
		doc: "The listeners that are not for clients. The first is the cluster port.",
	},
	{
		name: "inter.broker.listener.name", kind: typeString, fallback: unset,
		doc: "Brokers replicate over the cluster port instead. If this listener is secured, that port must be too.",
	},
	{
		name: "listener.security.protocol.map", kind: typeString, fallback: unset, check: checkProtocolMap,
		doc: "Each listener's protocol, as NAME:PROTOCOL. A listener that is named PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL needs no entry.",
	},
	{
		name: "listeners", kind: typeList, fallback: unset, check: checkListeners,
		doc: "Where to listen for Kafka clients, as NAME://HOST:PORT. An empty host is every interface. When unset, PLAINTEXT://127.0.0.1:9092.",
	},
	{
		name: "max.connection.creation.rate", kind: typeInt, fallback: maxInt, rule: atLeast(1), dynamic: true, perListener: true,
		doc: "Most new client connections a second. The rest wait.",
	},
	{
		name: "max.connections", kind: typeInt, fallback: maxInt, rule: atLeast(0), dynamic: true, perListener: true,
		doc: "Most client connections at once, or 0 for no limit. Lowering it closes none.",
	},
	{
		name: "max.connections.per.ip", kind: typeInt, fallback: maxInt, rule: atLeast(0), dynamic: true,
		doc: "Most connections from one address. With 0, only the addresses in the overrides may connect.",
	},
	{
		name: addressLimitsName, kind: typeString, fallback: "", check: checkAddressLimits, dynamic: true,
		doc: "Limits for single addresses, as HOST:COUNT. A host name is looked up at start, and cannot be given later.",
	},
	{
		name: "security.inter.broker.protocol", kind: typeString, fallback: "PLAINTEXT", rule: oneOf(protocols...),
		doc: "As inter.broker.listener.name, by protocol.",
	},
}

// securitySettings say who may connect and what they may do.
var securitySettings = []definition{
	{
		name: "allow.everyone.if.no.acl.found", kind: typeBoolean, fallback: "false",
		doc: "Opens to everyone a resource that has no ACL.",
	},
	{
		name: "authorizer.class.name", kind: typeString, fallback: "",
		rule: rule{standardAuthorizer + ", since no Java plug-in can be loaded", oneOf("", standardAuthorizer, zooKeeperAuthorizer).allows},
		doc:  "Turns ACLs on. The older " + zooKeeperAuthorizer + " does the same.",
	},
	{
		name: failureDelayName, kind: typeInt, fallback: "100", rule: atLeast(0),
		doc: "Wait before a client is told that its authentication failed.",
	},
	{
		name: reauthName, kind: typeLong, fallback: "0", perListener: true,
		doc: "Time after which a SASL client must authenticate again, or 0 for never. If it is set by mechanism, the shortest holds for the listener.",
	},
	{
		name: "quota.window.num", kind: typeInt, fallback: "11", rule: atLeast(1),
		doc: "Samples over which a client's rate is measured for its quota.",
	},
	{
		name: "quota.window.size.seconds", kind: typeInt, fallback: "1", rule: atLeast(1),
		doc: "Length of each of those samples.",
	},
	{
		name: "sasl.enabled.mechanisms", kind: typeList, fallback: unset, distinct: true, perListener: true,
		rule: rule{anyOf(mechanisms...).text + ", since there is no Kerberos or OAuth", anyOf(mechanisms...).allows},
		doc:  "What a SASL listener offers. It must be set, because Kafka's default is Kerberos.",
	},
	{
		name: "sasl.server.max.receive.size", kind: typeInt, fallback: "524288", rule: atLeast(1), perListener: true,
		doc: "Largest request before authentication. It is never more than 16 KiB.",
	},
	{
		name: "ssl.cipher.suites", kind: typeList, fallback: "", perListener: true,
		doc: "The cipher suites allowed, or empty for Go's.",
	},
	{
		name: "ssl.client.auth", kind: typeString, fallback: "none", rule: oneOf("none", "requested", "required"), perListener: true,
		doc: "Whether clients show a certificate. As in Kafka, a SASL_SSL listener heeds it only under its own prefix.",
	},
	{
		name: "ssl.enabled.protocols", kind: typeList, fallback: "TLSv1.2,TLSv1.3", perListener: true,
		doc: "The versions of TLS allowed.",
	},
	{
		name: "ssl.key.password", kind: typePassword, fallback: unset, perListener: true,
		doc: "Password of the private key.",
	},
	{
		name: "ssl.keystore.certificate.chain", kind: typePassword, fallback: unset, perListener: true,
		doc: "The broker's certificates as PEM text, in place of a file.",
	},
	{
		name: "ssl.keystore.key", kind: typePassword, fallback: unset, perListener: true,
		doc: "Their private key as PEM text.",
	},
	{
		name: "ssl.keystore.location", kind: typeString, fallback: unset, rule: storePath, perListener: true,
		doc: "File with the broker's key and certificates.",
	},
	{
		name: "ssl.keystore.password", kind: typePassword, fallback: unset, perListener: true,
		doc: "Password of that file.",
	},
	{
		name: "ssl.keystore.type", kind: typeString, fallback: "JKS", rule: storeType, perListener: true,
		doc: "Format of that file. Its content decides.",
	},
	{
		name: "ssl.principal.mapping.rules", kind: typeString, fallback: "DEFAULT", perListener: true,
		doc: "How the subject of a client's certificate becomes a user.",
	},
	{
		name: "ssl.truststore.certificates", kind: typePassword, fallback: unset, perListener: true,
		doc: "The authorities of clients' certificates as PEM text, in place of a file.",
	},
	{
		name: "ssl.truststore.location", kind: typeString, fallback: unset, rule: storePath, perListener: true,
		doc: "File with those authorities.",
	},
	{
		name: "ssl.truststore.password", kind: typePassword, fallback: unset, perListener: true,
		doc: "Password of that file.",
	},
	{
		name: "ssl.truststore.type", kind: typeString, fallback: "JKS", rule: storeType, perListener: true,
		doc: "Format of that file. Its content decides.",
	},
	{
		name: "super.users", kind: typeString, fallback: unset, rule: superUsers,
		doc: "Those whom no ACL limits.",
	},
}

func principals(list string) (all []string) {
	for principal := range strings.SplitSeq(list, ";") {
		if principal = strings.TrimSpace(principal); principal != "" {
			all = append(all, principal)
		}
	}
	return all
}

func newAccess(v values) Access {
	return Access{
		Authorize: v["authorizer.class.name"] != "", SuperUsers: principals(v["super.users"]),
		AllowWithoutACL: v.enabled("allow.everyone.if.no.acl.found"),
		PrincipalRules:  v["ssl.principal.mapping.rules"], FailureDelay: v.duration(failureDelayName),
		QuotaSamples: int(v.number("quota.window.num")), QuotaSample: fromMillis(1000 * v.number("quota.window.size.seconds")),
	}
}
