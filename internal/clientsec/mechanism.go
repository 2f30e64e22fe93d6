package clientsec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The SASL mechanisms.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
)

// Mechanisms are in the order of preference.
var Mechanisms = []string{ScramSHA512, ScramSHA256, Plain}

// Choose picks a mechanism among those that a broker offers, or none if there is no user.
// wanted may be empty. Then the password goes in the clear to nobody who merely asks for it.
func Choose(user, wanted string, offered []string, encrypted bool) (string, error) {
	list := strings.Join(offered, ", ")
	switch {
	case user == "" && len(offered) == 0:
		return "", nil
	case user == "":
		return "", fmt.Errorf("it demands SASL (%s), and %w", list, ErrNoUser)
	case len(offered) == 0:
		return "", errors.New("a user was given, and this port has no SASL")
	case wanted != "" && slices.Contains(offered, wanted):
		return wanted, nil
	case wanted != "":
		return "", fmt.Errorf("it offers %s, and not %s", list, wanted)
	}
	switch best := slices.IndexFunc(Mechanisms, func(m string) bool { return slices.Contains(offered, m) }); {
	case best < 0:
		return "", fmt.Errorf("it offers only %s, which this client lacks", list)
	case Mechanisms[best] == Plain && !encrypted:
		return "", errors.New("it offers PLAIN, which sends the password in the clear: use TLS, or name that mechanism")
	default:
		return Mechanisms[best], nil
	}
}
