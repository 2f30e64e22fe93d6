package client

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/clientsec"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// login authenticates a connection, and does so again before each session ends.
// Whoever reads the connection hands it the broker's answers.
type login struct {
	conn      *conn
	sasl      *SASL
	mechanism string

	mu       sync.Mutex
	exchange exchange // nil between exchanges
	finished bool     // the exchange needs no further token
	renewal  *time.Timer
	stopped  bool
}

// logIn is the last part of the handshake.
func (c *conn) logIn(sasl *SASL, encrypted bool) error {
	sasl = cmp.Or(sasl, &SASL{})
	mechanism, err := clientsec.Choose(sasl.user, sasl.mechanism, c.welcome.Mechanisms, encrypted)
	if err != nil {
		return fmt.Errorf("%w at %s: %w", ErrAuthentication, c.address, err)
	}
	if mechanism == "" {
		return nil
	}
	l := &login{conn: c, sasl: sasl, mechanism: mechanism}
	l.begin()
	for done := false; !done; {
		if err := c.fill(); err != nil {
			return err
		}
		switch f, _ := c.next(); f.Opcode {
		case native.OpGoodbye:
			return l.refusal(f)
		case native.OpAuthenticate:
			if done, err = l.receive(f); err != nil {
				return err
			}
		}
	}
	c.login = l
	return nil
}

func (l *login) begin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.exchange = l.sasl.begin(l.mechanism)
	token, finished, _ := l.exchange("") // a first token depends on nothing that could be wrong
	l.finished = finished
	l.send(token)
}

func (l *login) send(token string) {
	request, _ := native.AppendFrame(nil, native.OpAuthenticate, 0, &native.Authenticate{Mechanism: l.mechanism, Token: []byte(token)}) // only a long string fails
	l.conn.send(request)
}

// receive acts on an answer, and reports whether the exchange has succeeded.
func (l *login) receive(f frame) (done bool, err error) {
	if f.Failed() {
		return false, l.refusal(f)
	}
	var answer native.Authenticated
	if err := f.decode(&answer); err != nil {
		return false, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.exchange == nil || l.finished && !answer.Done {
		return false, protocolErrorf("%s sent a SASL token out of turn", l.conn.address)
	}
	var token string
	if !l.finished {
		token, l.finished, err = l.exchange(string(answer.Token))
	}
	switch {
	case err != nil:
		return false, l.failure(fmt.Errorf("the broker did not prove that it knows the password: %w", err))
	case answer.Done != l.finished:
		return false, l.failure(errors.New("the broker did not prove that it knows the password"))
	case !answer.Done:
		l.send(token)
		return false, nil
	}
	if l.exchange = nil; answer.LifetimeMillis > 0 && !l.stopped {
		// Early enough to wait behind other traffic, and not for all connections at once.
		lifetime := time.Duration(answer.LifetimeMillis) * time.Millisecond
		l.renewal = time.AfterFunc(lifetime/2+rand.N(lifetime/4), l.begin)
	}
	return true, nil
}

// refusal tells a verdict on the credentials from a broker that is, say, shutting down.
func (l *login) refusal(f frame) error {
	_, cause := f.failure()
	switch codeOf(cause) {
	case errcode.SaslAuthenticationFailed, errcode.UnsupportedSaslMechanism, errcode.IllegalSaslState, errcode.MessageTooLarge:
		return l.failure(cause)
	default:
		return l.conn.goodbye(f)
	}
}

func (l *login) failure(cause error) error {
	return fmt.Errorf("%w at %s for user %q with %s: %v", ErrAuthentication, l.conn.address, l.sasl.user, l.mechanism, cause) //nolint:errorlint // its code is not about a request
}

func (l *login) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped = true; l.renewal != nil {
		l.renewal.Stop()
	}
}
