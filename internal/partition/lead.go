package partition

import (
	"time"

	"github.com/penstock-broker/penstock/internal/replica"
)

// Fetched is replica.Replica.Fetched, and wakes whoever that concerns.
func (p *Partition) Fetched(fetch *replica.Fetch, now time.Duration) (*replica.Mismatch, error) {
	if err := p.Err(); err != nil {
		return nil, err
	}
	p.mu.Lock()
	proposal, highWatermark, startOffset := p.replica.Proposal(), p.HighWatermark(), p.progressOf(fetch.ID).StartOffset
	mismatch, err := p.replica.Fetched(*fetch, p.bounds(), now)
	p.commit()
	proposed := p.replica.Proposal() != proposal
	p.mu.Unlock()

	if p.HighWatermark() != highWatermark || fetch.StartOffset != startOffset {
		p.wakeAll()
	}
	if proposed {
		p.store.options.Attention(p)
	}
	return mismatch, err
}

// Review is replica.Replica.Review, and returns what to ask of the controller, if anything.
// A leader that is offline asks to be replaced.
func (p *Partition) Review(maxLag time.Duration, active func(replica.Member) bool) *replica.Proposal {
	if current := p.role.Load(); !current.leading || len(current.Replicas) == 1 {
		return nil
	}
	p.mu.Lock()
	highWatermark := p.HighWatermark()
	if p.Err() != nil {
		p.replica.Resign()
	} else {
		p.replica.Review(p.bounds(), Now(), maxLag, active)
		p.commit()
	}
	proposal := p.replica.Proposal()
	p.mu.Unlock()
	if p.HighWatermark() != highWatermark {
		p.wakeAll()
	}
	return proposal
}

// Followers appends what a leader knows of each of its followers.
func (p *Partition) Followers(to []replica.Progress) []replica.Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	for f := range p.replica.Followers {
		to = append(to, f)
	}
	return to
}

// Follower returns what a leader knows of one follower.
func (p *Partition) Follower(brokerID int32) replica.Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.progressOf(brokerID)
}

func (p *Partition) progressOf(brokerID int32) replica.Progress {
	for f := range p.replica.Followers {
		if f.ID == brokerID {
			return f
		}
	}
	return replica.Progress{ID: brokerID, StartOffset: -1, EndOffset: -1}
}
