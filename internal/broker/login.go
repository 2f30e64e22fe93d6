package broker

import (
	"context"
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

var (
	errNoExchange = errcode.New(errcode.IllegalSaslState, "no SASL exchange has begun on this connection")
	errOtherUser  = errcode.New(errcode.SaslAuthenticationFailed, "a connection cannot change its user when it authenticates again")
)

// accessCounts are for the metrics.
type accessCounts struct{ logins, failedLogins, denials, throttledMillis atomic.Uint64 }

// AccessStats counts what authentication, ACLs and quotas have done since the start.
type AccessStats struct{ Logins, FailedLogins, Denials, ThrottledMillis uint64 }

// AccessStats returns the counts.
func (b *Broker) AccessStats() AccessStats {
	a := &b.access
	return AccessStats{a.logins.Load(), a.failedLogins.Load(), a.denials.Load(), a.throttledMillis.Load()}
}

// Login is a connection's SASL state, on either protocol. Its methods must not run side by side.
// After an error from any of them the connection is to be closed.
type Login struct {
	caller   *Caller
	exchange *auth.Exchange // nil unless one is under way
	// mechanism is that of the first exchange that succeeded.
	mechanism string
	// deadline is when the connection must have authenticated, or done so again. It is zero for never.
	deadline time.Time
}

// NewLogin returns nil on a listener without SASL.
func (c *Caller) NewLogin() *Login {
	if !c.Entrance.DemandsSASL() {
		return nil
	}
	return &Login{caller: c, deadline: time.Now().Add(c.Entrance.LoginTime())}
}

// Pending reports whether the caller has yet to authenticate for the first time. It accepts nil.
func (l *Login) Pending() bool { return l != nil && l.mechanism == "" }

// Exchanging reports whether an exchange has begun and not ended.
func (l *Login) Exchanging() bool { return l.exchange != nil }

// Deadline returns when the connection is to be closed unless it authenticates, or zero for never.
func (l *Login) Deadline() time.Time { return l.deadline }

// Overdue returns why the connection is closed at its deadline.
func (l *Login) Overdue() error {
	at := l.caller.Entrance
	if l.Pending() {
		return errcode.New(errcode.SaslAuthenticationFailed, "the client did not authenticate within %v; listener %s demands SASL", at.LoginTime(), at.Listener)
	}
	return errcode.New(errcode.SaslAuthenticationFailed, "the client did not authenticate again within connections.max.reauth.ms (%d)", at.SessionLifetime.Milliseconds())
}

// Begin starts an exchange.
func (l *Login) Begin(mechanism string) (err error) {
	if !l.Pending() && mechanism != l.mechanism {
		err = errcode.New(errcode.SaslAuthenticationFailed, "a connection that authenticated with %s cannot change to %.40q", l.mechanism, mechanism)
	} else {
		l.exchange, err = l.caller.broker.directory.Begin(l.caller.Entrance, mechanism)
	}
	if err != nil {
		l.caller.broker.access.failedLogins.Add(1)
	}
	return err
}

// Step takes the client's next token. It blocks, for longer if it fails.
func (l *Login) Step(ctx context.Context, token []byte) (reply []byte, done bool, err error) {
	c, x := l.caller, l.exchange
	if x == nil {
		return nil, false, errNoExchange
	}
	ctx, cancel := context.WithTimeout(ctx, c.Entrance.LoginTime())
	defer cancel()
	if reply, done, err = x.Step(ctx, token); done && !l.Pending() && x.User != c.User() {
		err = errOtherUser
	}
	switch {
	case err != nil:
		return nil, false, c.broker.refuseLogin(ctx, c.Entrance, x.User, err)
	case !done:
		return reply, false, nil
	case l.Pending():
		c.identity = c.broker.policy.Identify(x.User, c.address)
	}
	c.broker.access.logins.Add(1)
	l.exchange, l.mechanism, l.deadline = nil, x.Mechanism, time.Time{}
	if lifetime := c.Entrance.SessionLifetime; lifetime > 0 {
		l.deadline = time.Now().Add(lifetime)
	}
	return reply, true, nil
}

// refuseLogin slows down guessing. For the log it names a user that exists: an unknown name may be a password in the wrong field.
func (b *Broker) refuseLogin(ctx context.Context, at *auth.Entrance, user string, cause error) error {
	b.access.failedLogins.Add(1)
	select {
	case <-time.After(at.FailureDelay):
	case <-ctx.Done():
	}
	if _, listed := at.PlainUsers[user]; listed || b.credentials(user) != nil {
		return fmt.Errorf("user %q: %w", user, cause)
	}
	return cause
}

func (b *Broker) credentials(user string) auth.Credentials {
	return b.Cluster.Image().Credentials(user)
}

// EnsureFirstUser makes a user unless the cluster has one, and reports whether it had none.
func (b *Broker) EnsureFirstUser(ctx context.Context, name, password string) (created bool, err error) {
	if err := auth.CheckUserName(name); err != nil || b.Cluster.Image().HasUsers() {
		return false, err
	}
	credentials, err := auth.HashPassword(password)
	if err == nil {
		err = b.Cluster.ChangeUsers(ctx, []cluster.UserChange{{Name: name, Set: credentials, OnlyIfFirst: true}})[0]
	}
	return err == nil, err
}

// AdmitOperator checks a caller of the admin port's profiles. They show what any client has the broker do, so ACLs must allow Alter on the cluster.
func (b *Broker) AdmitOperator(ctx context.Context, claim auth.Claim) (err error) {
	at, user := claim.Entrance, claim.User
	if at == nil {
		at = &auth.Entrance{}
	}
	switch {
	case user != "":
		err = b.directory.CheckPassword(ctx, at, user, claim.Password)
	case claim.TLS != nil && len(claim.TLS.VerifiedChains) > 0:
		user, err = at.UserOf(claim.TLS)
	default:
		return errcode.New(errcode.SaslAuthenticationFailed, "a user and password, or a client certificate, are needed")
	}
	if err != nil {
		_ = b.refuseLogin(ctx, at, user, err) // its text would tell the caller that the user exists
		return err
	}
	peer, _ := netip.ParseAddrPort(claim.RemoteAddr) // without an address, only ACLs for every host apply
	operator := Caller{broker: b, identity: b.policy.Identify(user, peer.Addr())}
	return operator.Need(auth.Alter, auth.Cluster)
}
