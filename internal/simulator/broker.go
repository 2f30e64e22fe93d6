package simulator

import (
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/replica"
)

const (
	recoveryTime = time.Second
	handOverTime = 2 * time.Second // after which a broker stops regardless
)

// node is a broker's machine.
type node struct {
	id      int32
	disk    *disk
	process *process // nil while the broker is down
	starts  int64
	// lossyStart is the last of its starts that may have ended with the loss of committed records.
	lossyStart int64
}

// process is one run of a broker.
type process struct {
	w           *world
	id          int32
	incarnation int64
	disk        *disk

	epoch   int64 // zero until it has registered
	phase   cluster.Phase
	applied int            // how far it has come in the metadata log
	image   *cluster.Image // nil until its logs are open
	copies  []*replicaCopy // by partition; nil where it has none

	ended, logsFailed bool
	pausedUntil       time.Duration
	staleUntil        time.Duration // it gets no metadata before then
	muteUntil         time.Duration // its ISR changes wait until then
}

func (w *world) start(n *node) {
	if n.process != nil {
		return
	}
	n.starts++
	n.process = &process{w: w, id: n.id, incarnation: n.starts, disk: n.disk, copies: make([]*replicaCopy, w.partitions)}
	w.note("broker %d starts", n.id)
	n.process.after(0, n.process.pulse)
}

func (p *process) after(delay time.Duration, run func()) { p.w.schedule(p, delay, run) }

func (p *process) self() cluster.Broker {
	return cluster.Broker{ID: p.id, DirectoryID: p.disk.id, Incarnation: p.incarnation}
}

// pulse does all that a broker does by the clock.
func (p *process) pulse() {
	if p.epoch == 0 {
		p.register()
	} else {
		p.heartbeat(nil)
	}
	for _, c := range p.copies {
		if c != nil {
			c.pulse()
		}
	}
	p.after(heartbeatInterval, p.pulse)
}

func (p *process) register() {
	w, request := p.w, cluster.Registration{ClusterID: "simulated", Broker: p.self(), CleanEpoch: p.disk.cleanEpoch}
	var epoch int64
	w.call(p, job{
		decide: func(c *cluster.Controller, im *cluster.Image) (records []cluster.Record) {
			if b := im.Broker(p.id); b != nil && b.Incarnation > p.incarnation {
				return nil // no connection outlives both its process and the start of the next
			}
			var err error
			if epoch, records, err = c.Register(im, request, w.clock()); err != nil && errcode.Of(err) != errcode.DuplicateBrokerRegistration {
				w.fail("broker %d cannot register: %v", p.id, err)
			}
			return records
		},
		done: func() {
			if granted, index := epoch, len(w.metadata.images)-1; granted != 0 {
				w.reply(w.metadata.term.host.id, p, func() { p.registered(granted, index) })
			}
		},
	})
}

// registered opens the logs. The broker never acts on metadata from before its registration, which ends at index.
func (p *process) registered(epoch int64, index int) {
	if p.epoch != 0 {
		return
	}
	p.epoch, p.applied, p.disk.cleanEpoch = epoch, index, 0
	p.after(p.w.upTo(recoveryTime), func() {
		for _, l := range p.disk.logs {
			if l != nil {
				l.synced = l.end() // recovery syncs what it finds
			}
		}
		p.adopt(p.w.metadata.images[index])
		p.phase = cluster.PhaseReady
		p.heartbeat(nil)
	})
}

func (p *process) heartbeat(answered func()) {
	w, beat := p.w, cluster.Heartbeat{ID: p.id, Epoch: p.epoch, Phase: p.phase}
	j := job{decide: func(c *cluster.Controller, im *cluster.Image) []cluster.Record {
		records, err := c.Heartbeat(im, beat, w.clock())
		if err != nil && !p.ended {
			w.fail("the heartbeat of running broker %d is refused: %v", p.id, err)
		}
		return records
	}}
	if answered != nil {
		j.done = func() { w.reply(w.metadata.term.host.id, p, answered) }
	}
	w.call(p, j)
}

// catchUp takes the metadata up to index, by entries or, as from a snapshot, in one step.
func (p *process) catchUp(index int) {
	if p.image == nil || p.staleUntil > p.w.now {
		return
	}
	if p.w.chance(0.3) {
		p.applied = max(p.applied, index-1)
	}
	for p.applied < index {
		p.applied++
		p.adopt(p.w.metadata.images[p.applied])
	}
}

func (p *process) adopt(im *cluster.Image) {
	p.image = im
	t := im.TopicByID(topicID)
	if t == nil {
		return
	}
	for i := range t.Partitions {
		state := &t.Partitions[i]
		if !slices.Contains(state.Replicas, p.id) {
			if c := p.copies[i]; c != nil {
				c.closed = true
			}
			p.copies[i], p.disk.logs[i] = nil, nil
			continue
		}
		if p.copies[i] == nil {
			p.copies[i] = p.open(i)
		}
		p.copies[i].place(replica.Placement{
			Leader: state.Leader, LeaderEpoch: state.LeaderEpoch, PartitionEpoch: state.PartitionEpoch,
			Replicas: state.Replicas, ISR: state.ISR, MinInSync: state.MinInSync(t.Config), HasEligible: len(state.Eligible) > 0,
		})
	}
}

// active reports whether this broker's metadata has another running, in the given epoch.
func (p *process) active(m replica.Member) bool {
	b := p.image.Broker(m.ID)
	return b.Active() && b.Epoch == m.BrokerEpoch
}

// stop hands over, syncs, marks the stop as clean and then calls stopped.
func (p *process) stop(stopped func()) {
	exit := func() {
		p.phase = cluster.PhaseStopped
		if p.w.chance(0.5) {
			p.heartbeat(nil)
		}
		for _, l := range p.disk.logs {
			if l != nil {
				l.synced = l.end()
			}
		}
		p.disk.cleanEpoch = p.epoch
		p.end()
		stopped()
	}
	p.phase = cluster.PhaseStopping
	p.heartbeat(func() { p.after(p.w.upTo(heartbeatInterval), exit) })
	p.after(handOverTime, exit)
}

func (p *process) end() {
	p.w.note("broker %d is down", p.id)
	p.ended, p.w.nodes[p.id].process = true, nil
	if t := p.w.metadata.term; t != nil && t.host == p {
		p.w.deposeController()
	}
}
