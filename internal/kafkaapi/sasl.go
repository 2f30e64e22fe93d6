// SaslHandshake, versions 0-1, and SaslAuthenticate, versions 0-2. After a
// handshake of version 0 the tokens come raw, each behind its length alone, and
// a failure is told by closing the connection. After version 1 a client may
// authenticate again on the same connection (KIP-368).

package kafkaapi

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/netloop"
)

// refusalLinger keeps the close apart from the refusal. kafka-python drops an answer that it reads together with the
// end of the stream, and then retries a wrong password until it times out.
const refusalLinger = 500 * time.Millisecond

var errNoSASLNow = errcode.New(errcode.IllegalSaslState, "this connection has authenticated, or its listener has no SASL")

// login is how far a connection has come with SASL.
type login struct {
	*broker.Login // nil on a listener without SASL
	rawTokens     bool
	// refusal has been told to the client. It closes the connection after refusalLinger, or at any further request.
	refusal error
	// timer runs until the first authentication. Later the deadline is checked at each request, as in Kafka, so an idle connection stays.
	timer *netloop.Timer
}

func (c *connection) admit(at *auth.Entrance) (err error) {
	if c.caller, err = c.server.broker.NewCaller(at, c.conn.RemoteAddr(), c.conn.TLS()); err != nil {
		return err
	}
	if c.login.Login = c.caller.NewLogin(); c.login.Pending() {
		overdue := c.login.Overdue()
		c.login.timer = c.conn.NewTimer(func() { c.conn.Close(overdue) })
		c.login.timer.Reset(at.LoginTime())
	}
	return c.throttle.Start(c.conn, c.caller)
}

func (l *login) stopTimer() {
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
}

// afterLoginStep follows any work off the loop that may have been a step of SASL.
func (c *connection) afterLoginStep(failure error) {
	switch l := &c.login; {
	case failure != nil && c.inputEnded:
		c.conn.Close(failure)
	case failure != nil:
		l.stopTimer()
		l.refusal, l.rawTokens, l.timer = failure, false, c.conn.NewTimer(func() { c.conn.Close(failure) })
		l.timer.Reset(refusalLinger)
	case !l.Pending():
		l.stopTimer()
	}
}

// checkLogin refuses a request that the state of SASL does not allow, by its first bytes.
func (c *connection) checkLogin(served *api, length int) error {
	isSASL := served.key == kmsg.SASLHandshake || served.key == kmsg.SASLAuthenticate
	switch l := &c.login; {
	case l.refusal != nil:
		return l.refusal
	case isSASL || l.Pending() && served.key == kmsg.ApiVersions && !l.Exchanging():
		return c.checkLoginBytes(length)
	case l.Pending() || l.Exchanging():
		return fmt.Errorf("the client sent %s without authenticating; listener %s demands SASL", served.key.Name(), c.caller.Entrance.Listener)
	case !l.Deadline().IsZero() && c.now() > l.Deadline().UnixMilli():
		return l.Overdue()
	}
	return nil
}

func (c *connection) checkLoginBytes(length int) error {
	if limit := c.caller.Entrance.MaxFrameBytes(); length < 0 || length > limit {
		return fmt.Errorf("a frame of %d bytes is over the limit of %d for authenticating", length, limit)
	}
	return nil
}

func (s *Server) saslHandshake(from *caller, request *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	l := from.login
	switch {
	case l.Login == nil || !l.Pending() && (l.Deadline().IsZero() || request.Version == 0):
		return &kmsg.SASLHandshakeResponse{ErrorCode: int16(errcode.IllegalSaslState)}
	case l.Exchanging():
		from.farewell = errcode.New(errcode.IllegalSaslState, "the client sent a second SaslHandshake in one exchange")
		return &kmsg.SASLHandshakeResponse{ErrorCode: int16(errcode.IllegalSaslState)}
	}
	from.farewell = l.Begin(request.Mechanism)
	l.rawTokens = request.Version == 0
	return &kmsg.SASLHandshakeResponse{ErrorCode: int16(errcode.Of(from.farewell)), SupportedMechanisms: from.Entrance.Mechanisms}
}

func (s *Server) saslAuthenticate(from *caller, request *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
	l, response, err := from.login, &kmsg.SASLAuthenticateResponse{}, errNoSASLNow
	if l.Login != nil && (l.Pending() || l.Exchanging()) {
		var done bool
		if response.SASLAuthBytes, done, err = l.Step(from.ctx, request.SASLAuthBytes); done {
			response.SessionLifetimeMillis = int64(from.Entrance.SessionLifetime / time.Millisecond)
		}
		from.farewell = err
	}
	response.ErrorCode, response.ErrorMessage = int16(errcode.Of(err)), errcode.MessageOf(err)
	return response
}

// receiveRawToken returns the size of a token that has not fully arrived, or else 0.
func (c *connection) receiveRawToken(input []byte) int {
	if len(input) < lengthBytes {
		return lengthBytes
	}
	length := int(int32(binary.BigEndian.Uint32(input)))
	if err := c.checkLoginBytes(length); err != nil {
		c.conn.Close(err)
		return 0
	}
	frameBytes := lengthBytes + length
	if len(input) < frameBytes {
		return frameBytes
	}
	var reply []byte
	var done bool
	var err error
	c.offloadedBytes = frameBytes
	c.conn.Offload(func(unread []byte) {
		reply, done, err = c.login.Step(c.server.ctx, unread[lengthBytes:frameBytes])
	}, func() {
		if c.login.rawTokens = !done; err != nil {
			c.conn.Close(err)
			return
		}
		c.conn.Output().AddBytes(append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...))
		c.afterLoginStep(nil)
	})
	return 0
}
