package auth

import (
	"context"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// errCredentials does not say which of the two was wrong.
var errCredentials = errcode.New(errcode.SaslAuthenticationFailed, "authentication failed: invalid user name or password")

// No message quotes a token, which may hold a password anywhere.
func badToken(mechanism, fault string) error {
	return errcode.New(errcode.SaslAuthenticationFailed, "authentication failed: the %s message %s", mechanism, fault)
}

// Directory checks passwords against the stored users.
type Directory struct {
	lookUp func(user string) Credentials
	// hashing lets one password be hashed at a time, so that strangers can take at most a core from the reactors.
	hashing chan struct{}
}

// NewDirectory takes a function that returns nil for an unknown user.
func NewDirectory(lookUp func(user string) Credentials) *Directory {
	return &Directory{lookUp: lookUp, hashing: make(chan struct{}, 1)}
}

// CheckPassword blocks for milliseconds, and for its turn until ctx ends.
func (d *Directory) CheckPassword(ctx context.Context, at *Entrance, user, password string) error {
	if len(at.PlainUsers) > 0 {
		if at.PlainUsers.match(user, password) {
			return nil
		}
		return errCredentials
	}
	select {
	case d.hashing <- struct{}{}:
		defer func() { <-d.hashing }()
	case <-ctx.Done():
		return errcode.New(errcode.RequestTimedOut, "the password was not checked in time, as the broker is busy with others or stopping")
	}
	if !d.lookUp(user).matches(password) {
		return errCredentials
	}
	return nil
}

// Exchange is the broker's side of one SASL authentication.
type Exchange struct {
	Mechanism string
	// User is who the client says it is. It is proved once Step reports done.
	User string

	directory *Directory
	entrance  *Entrance
	scram     *scramState // set by the first message
}

// Begin starts an exchange.
func (d *Directory) Begin(at *Entrance, mechanism string) (*Exchange, error) {
	i := slices.Index(at.Mechanisms, mechanism)
	if i < 0 {
		return nil, errcode.New(errcode.UnsupportedSaslMechanism, "the SASL mechanism %.40q is not enabled; this listener has %s", mechanism, strings.Join(at.Mechanisms, ", "))
	}
	return &Exchange{Mechanism: at.Mechanisms[i], directory: d, entrance: at}, nil
}

// Step takes the client's next token, and may block. After done or an error the exchange is over.
func (x *Exchange) Step(ctx context.Context, token []byte) (reply []byte, done bool, err error) {
	switch {
	case x.Mechanism == Plain:
		err = x.plain(ctx, string(token))
	case x.scram == nil:
		reply, err = x.scramFirst(string(token))
		return reply, false, err
	default:
		reply, err = x.scramFinal(string(token))
	}
	return reply, err == nil, err
}

// plain reads RFC 4616's message: authorization id, NUL, user, NUL, password.
func (x *Exchange) plain(ctx context.Context, token string) error {
	fields := strings.SplitN(token, "\x00", 4)
	switch {
	case len(fields) != 3:
		return badToken(Plain, "does not have three fields")
	case fields[1] == "" || fields[2] == "":
		return badToken(Plain, "lacks a user name or a password")
	case fields[0] != "" && fields[0] != fields[1]:
		return badToken(Plain, "asks to act as another user")
	}
	x.User = strings.Clone(fields[1]) // or it would keep the password in memory
	return x.directory.CheckPassword(ctx, x.entrance, x.User, fields[2])
}
