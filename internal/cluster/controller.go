package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// Controller decides who is alive and who leads. It has no clock, goroutine or
// I/O: each method takes the newest committed image and returns the records to
// commit, in order, before the next call. Any prefix of them is safe, and a
// later Tick, on this controller or the next, makes up for the rest.
//
// It holds nothing that must outlive it. Each term of leadership gets a new one.
type Controller struct {
	self Broker
	// heard is when each broker last showed life. One that has not yet counts from tookOver.
	heard    map[int32]time.Time
	tookOver time.Time

	ticked     time.Time
	rebalanced time.Time // when leaders were last all returned to their preferred replicas
	// settled is an image that needed no change, so that Tick may look only at what differs from it.
	settled *Image
}

// NewController starts a term in which every broker has a whole session to show
// life. The ID and Incarnation of self name the broker that runs it, whose session never ends.
func NewController(self Broker, now time.Time) *Controller {
	return &Controller{self: self, heard: make(map[int32]time.Time), tookOver: now, ticked: now, rebalanced: now}
}

// Register admits a broker, fenced, and returns its new epoch. Repeating it does no harm.
func (c *Controller) Register(im *Image, r Registration, now time.Time) (epoch int64, _ []Record, _ error) {
	b, older := r.Broker, im.Broker(r.Broker.ID)
	if err := c.checkRegistration(im, r, now); err != nil {
		return 0, nil, err
	}
	c.heard[b.ID] = now
	if older != nil && older.Incarnation == b.Incarnation && older.DirectoryID == b.DirectoryID {
		return older.Epoch, nil, nil
	}
	b.Epoch, b.Fenced, b.Starting, b.Stopping = im.lastBrokerEpoch+1, true, true, false
	draft := im.draft()
	draft.putBroker(b)

	edits := newEdits(draft)
	if older != nil {
		edits.changeAll(func(p *edit) {
			switch {
			case older.DirectoryID != b.DirectoryID:
				p.noteWiped(b.ID)
			case older.Epoch != r.CleanEpoch:
				p.distrust(b.ID)
			}
		})
	}
	// The registration comes last. Were it committed alone, nothing would recall how the broker had stopped.
	return b.Epoch, append(edits.records(), brokerStarted(cmp.Or(im.ClusterID, r.ClusterID), b)), nil
}

func (c *Controller) checkRegistration(im *Image, r Registration, now time.Time) error {
	b, older := r.Broker, im.Broker(r.Broker.ID)
	switch {
	case b.ID < 0:
		return errcode.New(errcode.InvalidRegistration, "a broker's id cannot be negative, as %d is", b.ID)
	case im.ClusterID == "" && r.ClusterID == "":
		return errcode.New(errcode.InvalidRegistration, "the first broker to register must name the cluster")
	case im.ClusterID != "" && r.ClusterID != "" && r.ClusterID != im.ClusterID:
		return errcode.New(errcode.InconsistentClusterID,
			"the metadata belongs to cluster %s, but the data directory of broker %d to cluster %s", im.ClusterID, b.ID, r.ClusterID)
	case b.ID == c.self.ID:
		if b.Incarnation != c.self.Incarnation {
			return duplicateOf(cmp.Or(older, &c.self))
		}
	case older == nil || older.gone() || c.expired(im, older.ID, now):
	case older.DirectoryID != b.DirectoryID || older.Incarnation > b.Incarnation:
		// A later run on the same directory need not wait, since it holds the lock that the earlier one held.
		return duplicateOf(older)
	}
	return nil
}

func sameState(a, b Broker) bool { return a.ID == b.ID && stateOf(a) == stateOf(b) }

func duplicateOf(b *Broker) error {
	address := b.ClusterAddr
	if len(b.Endpoints) > 0 {
		address = b.Endpoints[0].Address()
	}
	return errcode.New(errcode.DuplicateBrokerRegistration, "a running broker at %s already has the id %d", address, b.ID)
}

// Heartbeat renews a broker's session, and unfences, relieves or fences it as its phase asks.
func (c *Controller) Heartbeat(im *Image, h Heartbeat, now time.Time) ([]Record, error) {
	b := im.Broker(h.ID)
	switch {
	case b == nil:
		return nil, notRegistered(h.ID)
	case b.Epoch != h.Epoch:
		return nil, errcode.New(errcode.StaleBrokerEpoch, "broker %d has registered again: its epoch is %d, not %d", h.ID, b.Epoch, h.Epoch)
	}
	c.heard[h.ID] = now
	next := *b
	switch {
	case h.Phase == PhaseReady && !b.Stopping:
		next.Fenced, next.Starting = false, false
	case h.Phase == PhaseStopping:
		next.Stopping = true
	case h.Phase == PhaseStopped:
		next = b.fenced()
		next.Stopping = true
	}
	if sameState(next, *b) {
		return nil, nil
	}
	return changeBrokers(im, next), nil
}

func notRegistered(id int32) error {
	return errcode.New(errcode.BrokerIDNotRegistered, "no broker with the id %d is registered", id)
}

// Dead fences a broker without waiting for its session to run out. A mistake costs a failover, but no record.
func (c *Controller) Dead(im *Image, id int32, epoch int64) []Record {
	if b := im.Broker(id); b != nil && b.Epoch == epoch && id != c.self.ID && !b.gone() {
		return changeBrokers(im, b.fenced())
	}
	return nil
}

// LastHeard says when a broker showed life before this term, so that its session counts from then.
// It changes nothing once the broker has been heard from.
func (c *Controller) LastHeard(id int32, at time.Time) {
	if _, heard := c.heard[id]; !heard {
		c.heard[id] = at
	}
}

// Tick fences the brokers whose sessions have run out, makes any change that
// the image calls for, and now and then returns partitions to their preferred leaders.
func (c *Controller) Tick(im *Image, now time.Time) []Record {
	c.allowForPause(im, now)
	var expired []Broker
	for _, b := range im.Brokers {
		if !b.gone() && c.expired(im, b.ID, now) {
			expired = append(expired, b.fenced())
		}
	}
	if len(expired) > 0 {
		return changeBrokers(im, expired...)
	}
	if records := c.settle(im); len(records) > 0 {
		return records
	}
	if s := im.Settings.Replication; s.AutoLeaderRebalance && now.Sub(c.rebalanced) >= s.LeaderRebalanceInterval {
		records, done := returnToPreferred(im)
		if done {
			c.rebalanced = now
		}
		return records
	}
	return nil
}

func (c *Controller) lastHeard(id int32) time.Time {
	if at, heard := c.heard[id]; heard {
		return at
	}
	return c.tookOver
}

func (c *Controller) expired(im *Image, id int32, now time.Time) bool {
	return id != c.self.ID && now.Sub(c.lastHeard(id)) > im.Settings.Replication.SessionTimeout
}

// allowForPause counts a gap between ticks as a quarter of a session at most.
// A controller that was not running could not have heard anybody.
func (c *Controller) allowForPause(im *Image, now time.Time) {
	pause := now.Sub(c.ticked) - im.Settings.Replication.SessionTimeout/4
	c.ticked = now
	if pause <= 0 {
		return
	}
	for _, b := range im.Brokers {
		at := c.lastHeard(b.ID)
		c.heard[b.ID] = at.Add(min(pause, now.Sub(at)))
	}
}

// settle finishes what an earlier decision or a change of settings has left undone.
func (c *Controller) settle(im *Image) []record {
	if im == c.settled {
		return nil
	}
	edits := newEdits(im)
	if c.settled == nil || !slices.EqualFunc(im.Brokers, c.settled.Brokers, sameState) {
		edits.changeAll(nil)
	} else {
		for _, t := range im.ChangesSince(c.settled) {
			if t != nil {
				edits.changeTopic(t, nil)
			}
		}
	}
	records := edits.records()
	if len(records) == 0 {
		c.settled = im
	}
	return records
}

// changeBrokers gives brokers new states, and their partitions what follows from those.
func changeBrokers(im *Image, brokers ...Broker) (records []record) {
	draft := im.draft()
	for _, b := range brokers {
		draft.putBroker(b)
		records = append(records, record{BrokerChanged: &brokerChangeRecord{ID: b.ID, brokerState: stateOf(b)}})
	}
	edits := newEdits(draft)
	edits.changeAll(nil)
	return append(records, edits.records()...)
}

// Unregister forgets a broker. Unlike Kafka it refuses one that holds replicas,
// which would leave partitions short of copies with nothing to show for it.
func (c *Controller) Unregister(im *Image, id int32) ([]Record, error) {
	b := im.Broker(id)
	switch {
	case b == nil:
		return nil, notRegistered(id)
	case im.load[id].replicas > 0:
		return nil, errcode.New(errcode.InvalidRequest,
			"broker %d still holds %d replicas; move them first, as `penstock cluster decommission` does", id, im.load[id].replicas)
	case len(im.Brokers) == 1:
		return nil, errcode.New(errcode.InvalidRequest, "broker %d is the only one in the cluster", id)
	}
	delete(c.heard, id)
	return []record{{BrokerRemoved: &brokerChangeRecord{ID: id, brokerState: brokerState{Epoch: b.Epoch}}}}, nil
}

// gone reports whether b has no session.
func (b *Broker) gone() bool { return b.Fenced && !b.Starting }

func (b *Broker) fenced() Broker {
	next := *b
	next.Fenced, next.Starting = true, false
	return next
}
