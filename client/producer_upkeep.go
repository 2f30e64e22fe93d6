package client

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
)

// maxMisses is how often in a row metadata must lack a partition for its
// messages to fail. Once may only mean that the broker asked is behind.
const maxMisses = 4

// electionCheckInterval is the longest pause between looks for a missing leader, while some broker answers.
const electionCheckInterval = 250 * time.Millisecond

func (p *producer) start() {
	if p.Acks != AcksNone {
		signal(p.refresh)
	}
	p.running.Go(p.keepInformed)
	p.running.Go(p.keepTime)
}

// keepInformed fetches what queues need in order to send: leaders, and a producer id.
func (p *producer) keepInformed() {
	var delay backoff
	var lastBegan time.Time
	for {
		select {
		case <-p.refresh:
		case <-time.After(p.client.config.MetadataInterval):
		case <-p.life.Done():
			return
		}
		if time.Since(lastBegan) > 2*maxBackoff {
			delay = backoff{}
		}
		lastBegan = time.Now()
		err := cmp.Or(p.fetchIdentity(), p.fetchRoutes())

		p.mu.Lock()
		for q := range p.allQueues {
			if err != nil && q.link == nil && q.batches.first != nil && p.life.Err() == nil {
				q.lastErr = err
				p.abandonIfRefused(q, err)
			}
			p.schedule(q) // which asks again if it still lacks something
		}
		p.report()
		p.mu.Unlock()
		if err == nil {
			sleep(p.life, min(delay.next(), electionCheckInterval))
		} else {
			sleep(p.life, delay.next())
		}
	}
}

func (p *producer) fetchIdentity() error {
	p.mu.Lock()
	known := p.identity != noIdentity
	p.mu.Unlock()
	if known || p.Acks == AcksNone {
		return nil
	}
	var identity native.Producer
	if err := p.client.call(p.life, anyBroker, native.OpInitProducer, &native.Empty{}, &identity); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.identity = identity
	p.scheduleAll()
	return nil
}

func (p *producer) fetchRoutes() error {
	// A deleted topic is made again only if there is something to write to it.
	var busy, idle []string
	p.mu.Lock()
	for name, t := range p.topics {
		if t.busy() && !p.NoAutoCreate {
			busy = append(busy, name)
		} else {
			idle = append(idle, name)
		}
	}
	p.mu.Unlock()
	return cmp.Or(p.fetchTopics(busy, true), p.fetchTopics(idle, false))
}

func (t *producerTopic) busy() bool {
	for _, q := range t.queues {
		if q.batches.first != nil {
			return true
		}
	}
	return false
}

func (p *producer) fetchTopics(names []string, create bool) error {
	if len(names) == 0 {
		return nil
	}
	answer, err := p.client.routes(p.life, native.MetadataQuery{Topics: names, Create: create})
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, found := range answer.Topics {
		problem := errorOf(found.Outcome)
		switch t := p.topics[found.Name]; {
		case t != nil && (problem == nil || errors.Is(problem, ErrUnknownTopic)):
			p.learn(t, &answer.Topics[i])
		case t != nil && refused(problem): // which is no fault of the other topics
			for _, q := range t.queues {
				p.abandonIfRefused(q, problem)
			}
		default:
			err = cmp.Or(err, problem)
		}
	}
	return err
}

// learn applies a topic's metadata, which has no partitions if it does not exist.
func (p *producer) learn(t *producerTopic, found *native.Topic) {
	t.partitions = cmp.Or(int32(len(found.Partitions)), t.partitions)
	for int32(len(t.queues)) < t.partitions {
		t.queues = append(t.queues, p.newQueue(TopicPartition{t.name, int32(len(t.queues))}))
	}
	for _, q := range t.queues {
		before := q.route
		if hasPartition(found, q.Partition) {
			q.misses = 0
			q.route.update(routeOf(found, q.Partition))
		} else if q.route.leader = noBroker; q.batches.first != nil {
			q.misses++
		}
		if q.route != before {
			q.halted, q.resting = true, false
			p.settle(q)
		}
		if q.misses >= maxMisses && q.inFlight == 0 {
			q.misses = 0
			p.abandon(q, ErrUnknownTopic, everyBatch)
		}
	}
}

// keepTime enforces the timeouts. It never waits for the network, as keepInformed does.
func (p *producer) keepTime() {
	shortest := min(p.DeliveryTimeout, p.client.config.RequestTimeout)
	ticker := time.NewTicker(min(max(shortest/8, time.Millisecond), time.Second))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-p.life.Done():
			return
		}
		now := time.Now()
		p.mu.Lock()
		for _, l := range p.links {
			l.checkAlive(now)
		}
		for q := range p.allQueues {
			p.expire(q, now.Add(-p.DeliveryTimeout))
		}
		p.report()
		p.mu.Unlock()
	}
}

// expire fails the batches that were created before cutoff.
func (p *producer) expire(q *queue, cutoff time.Time) {
	expired := func(b *pendingBatch) bool { return b.created.Before(cutoff) }
	switch {
	case q.batches.first == nil || !expired(q.batches.first):
	case q.inFlight > 0:
		// A request cannot be called back, only cut off. The batch expires when its queue restarts.
		q.link.fail(fmt.Errorf("%s did not acknowledge in time", q.link.conn.address))
	default:
		err := fmt.Errorf("%w after %v", ErrDeliveryTimeout, p.DeliveryTimeout)
		if q.lastErr != nil {
			err = fmt.Errorf("%w: %w", err, q.lastErr)
		}
		p.abandon(q, err, expired)
		p.schedule(q)
	}
}
