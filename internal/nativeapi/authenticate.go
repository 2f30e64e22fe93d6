package nativeapi

import (
	"math"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/throttle"
)

func (c *connection) admit(at *auth.Entrance) (err error) {
	if c.caller.Caller, err = c.server.broker.NewCaller(at, c.conn.RemoteAddr(), c.conn.TLS()); err != nil {
		return errcode.New(errcode.SaslAuthenticationFailed, "%v", err)
	}
	if c.login = c.caller.NewLogin(); c.login != nil {
		c.awaitLogin()
	}
	return c.throttle.Start(c.conn, c.caller.Caller)
}

// awaitLogin ends the connection at the login's deadline, since a subscription would otherwise outlive its session.
func (c *connection) awaitLogin() {
	if c.loginTimer != nil {
		c.loginTimer.Stop()
	}
	if deadline := c.login.Deadline(); !deadline.IsZero() {
		overdue := c.login.Overdue() // now, as the login may be off the loop by then
		heldBefore, graced := c.throttle.Held, c.login.Pending()
		c.loginTimer = c.conn.NewTimer(func() {
			// A quota may have kept the client's Authenticate from being read.
			if held := c.throttle.Held - heldBefore; held > 0 && !graced {
				graced = true
				c.loginTimer.Reset(min(held, 2*throttle.MaxHold))
			} else {
				c.goodbye(overdue)
			}
		})
		c.loginTimer.Reset(time.Until(deadline))
	}
}

func (c *connection) checkLoginHeader(header native.Header) error {
	switch at := c.caller.Entrance; {
	case c.login == nil:
		return errcode.New(errcode.IllegalSaslState, "listener %s has no SASL", at.Listener)
	case header.Opcode != native.OpAuthenticate:
		return errcode.New(errcode.IllegalSaslState, "the client sent %v without authenticating; listener %s demands SASL", header.Opcode, at.Listener)
	case int(header.PayloadBytes) > at.MaxFrameBytes():
		return errcode.New(errcode.MessageTooLarge, "a payload of %d bytes is over the limit of %d for authenticating", header.PayloadBytes, at.MaxFrameBytes())
	}
	return nil
}

func (c *connection) authenticate(header native.Header, _ []byte) progress {
	var reply native.Authenticated
	var err error
	c.request.From(probe.Queue, c.caller.clientID)
	return c.offload(header, func(payload []byte) { err = c.stepLogin(payload, &reply) }, func() {
		defer c.finish(c.request, header.Opcode)
		if err != nil {
			c.work.counters.CountError(int(header.Opcode), errcode.Of(err))
			c.goodbye(err)
			return
		}
		if reply.Done {
			reply.LifetimeMillis = uint32(min(c.caller.Entrance.SessionLifetime.Milliseconds(), math.MaxUint32))
			c.awaitLogin()
		}
		c.sendScratch(appendAnswer(c.work.buffer, header, &reply, nil))
	})
}

func (c *connection) stepLogin(payload []byte, reply *native.Authenticated) (err error) {
	var request native.Authenticate
	if err := native.Decode(payload, &request); err != nil {
		return malformed(native.OpAuthenticate, err)
	}
	if !c.login.Exchanging() {
		if err := c.login.Begin(request.Mechanism); err != nil {
			return err
		}
	}
	reply.Token, reply.Done, err = c.login.Step(c.caller.ctx, request.Token)
	return err
}
