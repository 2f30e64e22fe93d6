// Package throttle holds a connection back for its quotas, on either protocol.
package throttle

import (
	"time"

	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/quota"
	"github.com/penstock-broker/penstock/netloop"
)

const (
	// MaxHold is the longest that a connection is held at a time, so that it notices a raised quota or a client that has gone.
	// A client that owes more than this, as by reconnecting instead of waiting, has no further records served.
	MaxHold = 30 * time.Second
	// overdraftPause is how often such a client is looked at again.
	overdraftPause = time.Second
)

// Throttle belongs to a connection's reactor. While it is Holding, the handler takes no request and counts as busy.
// When that ends, the input is offered again.
type Throttle struct {
	conn      *netloop.Conn
	caller    *broker.Caller
	allowance broker.Allowance
	// Gauges are the quotas as of the last Begin, or nil if there are none.
	Gauges *quota.Gauges
	began  time.Time
	// OnHold, if set, is told the length of a hold that begins or is extended.
	OnHold func(time.Duration)
	// Held adds up the time of all holds.
	Held time.Duration

	timer           *netloop.Timer
	until           time.Time
	holding, lifted bool
	// admitted is set from a large Produce's header until its last byte.
	admitted bool
}

// Start applies the quota on new connections.
func (t *Throttle) Start(conn *netloop.Conn, caller *broker.Caller) error {
	t.conn, t.caller = conn, caller
	delay, err := caller.Arrive()
	t.Hold(delay)
	return err
}

// Begin finds the quotas for some work on the reactor, and reports whether there are any. The caller must have authenticated.
func (t *Throttle) Begin(clientID []byte) bool {
	t.Gauges = t.caller.Gauges(clientID, &t.allowance)
	if t.Gauges == nil {
		return false
	}
	if t.began = time.Now(); t.Gauges[quota.Produce].Delay(t.began) > 0 {
		t.conn.Ration()
	}
	return true
}

// Resume is for work that goes on after a wait, which is not charged.
func (t *Throttle) Resume() {
	if t.Gauges != nil {
		t.began = time.Now()
	}
}

// Overdraft returns how long to put off the work that has begun, or 0 if it may go ahead. There must be Gauges.
func (t *Throttle) Overdraft(kind quota.Kind) time.Duration {
	if t.Gauges[kind].Delay(t.began) > MaxHold {
		return overdraftPause
	}
	return 0
}

// Postpones is Overdraft for a request, and holds the connection if that is to wait.
func (t *Throttle) Postpones(kind quota.Kind) bool {
	if t.admitted {
		return false
	}
	pause := t.Overdraft(kind)
	t.Hold(pause)
	return pause > 0
}

// PostponesUpload judges a Produce of which only the start has come. Later it would wait in memory that others need.
func (t *Throttle) PostponesUpload(clientID []byte) bool {
	if !t.Begin(clientID) {
		return false
	}
	t.admitted = !t.Postpones(quota.Produce)
	return !t.admitted
}

// Charge records bytes of one kind and the time since Begin, and returns the delay that they have earned.
func (t *Throttle) Charge(kind quota.Kind, sizeBytes int) time.Duration {
	if t.Gauges == nil {
		return 0
	}
	now := time.Now()
	delay := t.Gauges[quota.Requests].UseTime(now.Sub(t.began), now)
	if t.began = now; sizeBytes > 0 {
		delay = max(delay, t.Gauges[kind].Use(float64(sizeBytes), now))
	}
	return delay
}

// Settle is Charge and Hold, and returns the delay as Kafka's answers carry it.
func (t *Throttle) Settle(kind quota.Kind, sizeBytes int) (delayMillis int32) {
	if t.admitted = false; t.Gauges == nil {
		return 0
	}
	delay := t.Charge(kind, sizeBytes)
	t.Hold(delay)
	return int32(delay.Milliseconds())
}

// Holding reports whether the connection is held back.
func (t *Throttle) Holding() bool { return t.holding }

// Hold holds the connection back for at least delay, which may be 0, or MaxHold.
func (t *Throttle) Hold(delay time.Duration) {
	if delay <= 0 || t.lifted {
		return
	}
	t.conn.Ration()
	delay = min(delay, MaxHold)
	until, added := time.Now().Add(delay), delay
	if t.holding {
		if added = until.Sub(t.until); added <= 0 {
			return
		}
	}
	if t.timer == nil {
		t.timer = t.conn.NewTimer(func() { t.holding = false })
	}
	t.caller.NoteThrottled(added)
	t.holding, t.until, t.Held = true, until, t.Held+added
	if t.timer.Reset(delay); t.OnHold != nil {
		t.OnHold(delay)
	}
}

// Lift is for when the input has ended. What has been read is then served at once, so that neither a close nor a shutdown waits.
func (t *Throttle) Lift() {
	if t.lifted = true; t.holding {
		t.timer.Reset(0)
	}
}

// Stop is for when the connection has closed.
func (t *Throttle) Stop() {
	if t.timer != nil {
		t.timer.Stop()
	}
}
