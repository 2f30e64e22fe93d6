package startup

import (
	"regexp"
	"slices"
	"strings"
)

const fileVariable = variablePrefix + "CONFIG"

var (
	// notOurs matches what follows the prefix in the variables of the client commands and of the tests.
	notOurs = regexp.MustCompile(`^(CONFIG|BROKER|PROTOCOL|(TEST|INTEROP|CHAOS)_.*)=`)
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
		name := strings.ToLower(strings.ReplaceAll(words, "_", "."))
		if slices.Contains(p.ownKeys, ownPrefix+name) {
			name = ownPrefix + name
		}
		if p.known(name) {
			p.give(name, value, at)
			continue
		}
		// Others put things in the environment too, so only what was clearly meant for the broker stops it.
		switch near := p.nearest(name); {
		case near != "":
			p.fault(at, "unknown variable; did you mean %s?", at.spell(near))
		case aboutSecurity.MatchString(name):
			p.fault(at, "unknown variable, which seems to ask for security; clients' connections are neither encrypted nor authenticated")
		default:
			p.notice(at, "this variable names no setting and is ignored")
		}
	}
}

func lookUp(environ []string, name string) string {
	for _, entry := range environ {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}
