package startup

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/config"
)

const (
	fileVariable     = variablePrefix + "CONFIG"
	passwordVariable = variablePrefix + "FIRST_PASSWORD"
)

var (
	// notOurs matches what follows the prefix in the variables that are no setting: the two above, and those of the client commands and the tests.
	notOurs = regexp.MustCompile(`^(CONFIG|FIRST_PASSWORD|BROKER|PROTOCOL|TLS(_CERT|_SERVER_NAME|(_CA|_KEY)(_PASSWORD)?)?|SASL_(MECHANISM|USER|PASSWORD(_FILE)?)|NEW_PASSWORD|(TEST|INTEROP|CHAOS)_.*)=`)
	// injected matches what Kubernetes, and Docker's links, set for each service or container whose name begins with penstock.
	injected = regexp.MustCompile(`^(\w+_)?(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?=|PORT=(tcp|udp|sctp)://|NAME=/|ENV_\w+=)`)
	// aboutSecurity matches a name whose writer relies on its effect.
	aboutSecurity = regexp.MustCompile(`(^|\.)(ssl|tls|sasl|security|auth\w*|acls?)(\.|$)`)
)

func (p *Plan) readVariables(environ []string) {
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		rest, prefixed := strings.CutPrefix(entry, variablePrefix)
		if !prefixed || notOurs.MatchString(rest) || injected.MatchString(rest) {
			continue
		}
		words, value, _ := strings.Cut(rest, "=")
		at := Source{Kind: Variable, Where: variablePrefix + words}
		name := nameOfVariable(words)
		if slices.Contains(p.ownKeys, ownPrefix+name) {
			name = ownPrefix + name
		}
		if p.known(name) {
			p.give(name, value, at)
			continue
		}
		// Others put things in the environment too, so only what was clearly meant for the broker stops it.
		switch near := cmp.Or(p.nearest(name), config.Nearest(name, []string{"first.password"})); {
		case near != "":
			p.fault(at, "unknown variable; did you mean %s?", at.spell(near))
		case aboutSecurity.MatchString(name):
			p.fault(at, "unknown variable, which seems to ask for security; remove it, or use the setting's name in Kafka")
		default:
			p.notice(at, "this variable names no setting and is ignored")
		}
	}
}

var (
	// separators are those of Kafka's container image.
	separators = strings.NewReplacer("___", "-", "__", "_", "_", ".")
	// overrideWords splits the name of a listener, which may have underscores of its own, from the setting's.
	overrideWords = regexp.MustCompile(`^listener\.name\.(.+?)\.((?:(?:plain|scram[.-]sha[.-]\d+|gssapi|oauthbearer)\.)?` +
		`(?:ssl\.(?:allow|cipher|client|en|key|pr|secure|trust)|sasl\.(?:client|enabled|jaas|kerberos|login|oauth|server)|max\.|connections\.|num\.|principal\.).*)`)
)

func nameOfVariable(words string) string {
	name := separators.Replace(strings.ToLower(words))
	if found := overrideWords.FindStringSubmatch(name); found != nil {
		return config.ListenerPrefix + strings.ReplaceAll(found[1], ".", "_") + "." + strings.Replace(found[2], "scram.sha.", "scram-sha-", 1)
	}
	return name
}

func lookUp(environ []string, name string) (value string, found bool) {
	for _, entry := range environ {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}
