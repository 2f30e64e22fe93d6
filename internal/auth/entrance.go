// Package auth decides who a client is and what it may do: SASL, the names in
// certificates, and Kafka's ACLs. It does no I/O.
package auth

import (
	"cmp"
	"crypto/tls"
	"time"
)

const (
	// LoginTimeout is how long a connection may stay unauthenticated.
	LoginTimeout = 10 * time.Second
	// MaxLoginBytes caps a frame before authentication. It is below what a
	// connection may hold without a share of the broker's memory budgets.
	MaxLoginBytes = 16 << 10
	// Anonymous is the user of a client that has proved nothing.
	Anonymous = "ANONYMOUS"
)

// Entrance is what one listener demands of its clients. The zero value demands nothing.
type Entrance struct {
	// Listener is the listener's name. Its clients are told each broker's address of that name.
	Listener string
	// Mechanisms are among Plain, ScramSHA256 and ScramSHA512. With none, there is no SASL.
	Mechanisms []string
	// PlainUsers, if not empty, take the place of the stored users for Plain. See HashPlainUsers.
	PlainUsers PlainUsers
	// PrincipalRules turn the subject of a client's certificate into a user.
	PrincipalRules PrincipalRules
	// SessionLifetime is how soon a client must authenticate again, or 0 for never.
	SessionLifetime time.Duration
	// MaxTokenBytes lowers MaxLoginBytes, unless it is 0.
	MaxTokenBytes int
	// FailureDelay holds back the news of a failed authentication.
	FailureDelay time.Duration
	// Timeout takes the place of LoginTimeout, unless it is 0.
	Timeout time.Duration
}

// DemandsSASL reports whether clients must authenticate before anything else.
func (e *Entrance) DemandsSASL() bool { return len(e.Mechanisms) > 0 }

// MaxFrameBytes is the largest frame that a client may send before it has authenticated.
func (e *Entrance) MaxFrameBytes() int {
	return min(cmp.Or(e.MaxTokenBytes, MaxLoginBytes), MaxLoginBytes)
}

// LoginTime is how long a client has to authenticate.
func (e *Entrance) LoginTime() time.Duration { return cmp.Or(e.Timeout, LoginTimeout) }

// UserOf returns who a connection is without SASL. The state is nil for plaintext.
func (e *Entrance) UserOf(state *tls.ConnectionState) (string, error) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return Anonymous, nil
	}
	subject, err := distinguishedName(state.VerifiedChains[0][0].RawSubject)
	if err != nil {
		return "", err
	}
	return e.PrincipalRules.apply(subject)
}

// Claim is who a caller of the admin port says it is: a user with a password, or else its certificate.
type Claim struct {
	User, Password string
	TLS            *tls.ConnectionState
	// Entrance has the rules for the certificate and any PlainUsers. It may be nil.
	Entrance *Entrance
	// RemoteAddr is HOST:PORT, as net/http gives it.
	RemoteAddr string
}
