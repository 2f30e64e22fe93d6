package client

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
)

// secondOpinionDelay is how long one broker has to answer before the next is asked as well.
const secondOpinionDelay = 500 * time.Millisecond

// survey makes one attempt at a question that any broker can answer. Each survey
// starts with another broker, because one that is cut off from the rest goes on
// naming leaders that have been replaced, and one that hangs says nothing.
func survey[T any](ctx context.Context, c *Client, ask func(ctx context.Context, broker int32) (T, error)) (T, error) {
	type result struct {
		answer T
		err    error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	brokers := append(c.inTurn(), anyBroker)
	results := make(chan result, len(brokers))
	var last result
	for asked, failed := 0, 0; failed < len(brokers); {
		var impatient <-chan time.Time
		if asked < len(brokers) {
			broker := brokers[asked]
			go func() {
				answer, err := ask(ctx, broker)
				results <- result{answer, err}
			}()
			asked, impatient = asked+1, time.After(secondOpinionDelay)
		}
		select {
		case last = <-results:
			if failed++; last.err == nil || !retriable(last.err) && !refused(last.err) || codeOf(last.err) != 0 {
				return last.answer, last.err
			}
		case <-impatient:
		}
	}
	return last.answer, last.err
}

// inTurn returns the live brokers, starting one further on each time. It returns none if there is no choice.
func (c *Client) inTurn() []int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.live) < 2 {
		return nil
	}
	c.turn++
	first := c.turn % len(c.live)
	return slices.Concat(c.live[first:], c.live[:first])
}

// routes makes one attempt to find the leaders of some topics. Leader epochs show which
// answer is newer, but topic ids do not, so only the usual broker is believed when a
// topic has come or gone. It also takes this client's changes, and so knows of those.
func (c *Client) routes(ctx context.Context, query native.MetadataQuery) (*native.Metadata, error) {
	return survey(ctx, c, func(ctx context.Context, broker int32) (*native.Metadata, error) {
		if broker != anyBroker {
			if answer, err := c.metadataFrom(ctx, broker, query); err != nil || c.sameTopics(answer.Topics) {
				return answer, err
			}
		}
		answer, err := c.metadata(ctx, query)
		if err == nil {
			c.noteTopics(answer.Topics)
		}
		return answer, err
	})
}

func (c *Client) sameTopics(topics []native.Topic) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.ContainsFunc(topics, func(t native.Topic) bool { return t.Outcome.Code != 0 || t.ID != c.topicIDs[t.Name] })
}

func (c *Client) noteTopics(topics []native.Topic) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range topics {
		if c.topicIDs[t.Name] = t.ID; t.Outcome.Code != 0 {
			delete(c.topicIDs, t.Name)
		}
	}
}
