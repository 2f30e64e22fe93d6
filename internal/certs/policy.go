package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// policy returns a configuration with all that the spec says apart from its stores.
func (s Spec) policy() (*tls.Config, error) {
	clientAuth, err := s.clientAuth()
	if err != nil {
		return nil, err
	}
	versions, err := parseProtocols(s.Protocols)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{ClientAuth: clientAuth}
	if len(s.CipherSuites) > 0 {
		if config.CipherSuites, versions, err = parseCipherSuites(s.CipherSuites, versions); err != nil {
			return nil, err
		}
	}
	config.MinVersion, config.MaxVersion = slices.Min(versions), slices.Max(versions)
	return config, nil
}

func (s Spec) clientAuth() (tls.ClientAuthType, error) {
	mode, known := map[string]tls.ClientAuthType{
		"": tls.NoClientCert, "none": tls.NoClientCert, "requested": tls.VerifyClientCertIfGiven, "required": tls.RequireAndVerifyClientCert,
	}[strings.ToLower(s.ClientAuth)]
	switch {
	case !known:
		return 0, fmt.Errorf("client authentication is none, requested or required, not %q", s.ClientAuth)
	case mode != tls.NoClientCert && !s.TrustStore.given():
		// The system's authorities would let in anyone who has a public certificate.
		return 0, fmt.Errorf("client certificates are %s, and there is no trust store to check them against", strings.ToLower(s.ClientAuth))
	}
	return mode, nil
}

// parseProtocols passes over versions before 1.2, as Java does: many old files still list them.
func parseProtocols(names []string) (versions []uint16, err error) {
	if len(names) == 0 {
		return []uint16{tls.VersionTLS12, tls.VersionTLS13}, nil
	}
	for _, name := range names {
		switch name {
		case "TLSv1.3":
			versions = append(versions, tls.VersionTLS13)
		case "TLSv1.2":
			versions = append(versions, tls.VersionTLS12)
		case "TLSv1.1", "TLSv1", "SSLv3", "SSLv2Hello":
		default:
			return nil, fmt.Errorf("the protocol %q is not TLSv1.2 or TLSv1.3", name)
		}
	}
	if len(versions) == 0 {
		return nil, fmt.Errorf("nothing older than TLSv1.2 is spoken, and only %s is enabled", strings.Join(names, ", "))
	}
	return versions, nil
}

// parseCipherSuites returns the suites of TLS 1.2, and those of the enabled versions that are left with any suite.
func parseCipherSuites(names []string, enabled []uint16) (suites, versions []uint16, err error) {
	secure := map[string]*tls.CipherSuite{}
	var missing13 []string
	named13 := false
	for _, suite := range tls.CipherSuites() {
		secure[suite.Name] = suite
		if isOfTLS13(suite) && !slices.Contains(names, suite.Name) {
			missing13 = append(missing13, suite.Name)
		}
	}
	for _, name := range names {
		switch suite := secure[name]; {
		case suite == nil:
			return nil, nil, fmt.Errorf("the cipher suite %s is not offered; choose from %s", name, strings.Join(slices.Sorted(maps.Keys(secure)), ", "))
		case isOfTLS13(suite):
			named13 = true
		default:
			suites = append(suites, suite.ID)
		}
	}
	if len(suites) > 0 && slices.Contains(enabled, tls.VersionTLS12) {
		versions = append(versions, tls.VersionTLS12)
	}
	if named13 && slices.Contains(enabled, tls.VersionTLS13) {
		if len(missing13) > 0 {
			return nil, nil, fmt.Errorf("the cipher suites of TLSv1.3 cannot be turned off one by one: add %s, or enable only TLSv1.2", strings.Join(missing13, " and "))
		}
		versions = append(versions, tls.VersionTLS13)
	}
	if len(versions) == 0 {
		return nil, nil, errors.New("none of the cipher suites belongs to an enabled protocol")
	}
	return suites, versions, nil
}

func isOfTLS13(suite *tls.CipherSuite) bool {
	return slices.Contains(suite.SupportedVersions, tls.VersionTLS13)
}
