package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const churnSetting = "max.message.bytes"

// churn creates, fills, alters and deletes topics, under a few names that it uses again and again.
type churn struct {
	random *rand.Rand
	serial int
	// possible is the states that each name may be in: two while a request has no answer.
	possible [3][]topicState
}

// topicState is the zero value for a topic that does not exist.
type topicState struct {
	setting string // of churnSetting; no two requests set the same value
	record  string // the only one, in partition 0
}

func newChurn(seed uint64) *churn {
	c := &churn{random: rand.New(rand.NewPCG(seed, 200)), serial: 1_000_000}
	for i := range c.possible {
		c.possible[i] = []topicState{{}}
	}
	return c
}

func churnTopic(i int) string { return fmt.Sprint("churn", i) }

func (c *churn) work(ctx context.Context, newClient clientMaker, progress func()) error {
	client := newClient(kgo.DisableIdempotentWrite())
	for {
		i := c.random.IntN(len(c.possible))
		next, request := c.plan(ctx, client, churnTopic(i), c.possible[i][0])
		c.possible[i] = append(c.possible[i], next)
		if err := request(); err != nil {
			return err
		}
		c.possible[i] = []topicState{next}
		progress()
	}
}

func (c *churn) plan(ctx context.Context, client *kgo.Client, topic string, now topicState) (next topicState, request func() error) {
	c.serial++
	admin, fresh := kadm.NewClient(client), strconv.Itoa(c.serial)
	switch {
	case now == topicState{}:
		return topicState{setting: fresh}, func() error {
			_, err := admin.CreateTopic(ctx, 2, 1, map[string]*string{churnSetting: &fresh}, topic)
			return err
		}
	case now.record == "":
		return topicState{now.setting, fresh}, func() error {
			defer client.PurgeTopicsFromClient(topic)
			return client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(fresh)}).FirstErr()
		}
	case c.random.IntN(3) == 0:
		return topicState{fresh, now.record}, func() error {
			answers, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: churnSetting, Value: &fresh}}, topic)
			if err != nil {
				return err
			}
			return answers[0].Err
		}
	}
	return topicState{}, func() error {
		_, err := admin.DeleteTopic(ctx, topic)
		return err
	}
}

func (c *churn) check(ctx context.Context, broker *harness.Process, newClient clientMaker) error {
	admin := kadm.NewClient(newClient())
	for i, possible := range c.possible {
		found, err := describeTopic(ctx, broker, admin, churnTopic(i))
		if err != nil {
			return fmt.Errorf("%s: %w", churnTopic(i), err)
		}
		if !slices.Contains(possible, found) {
			return fmt.Errorf("%s is %+v, but one of %+v was promised", churnTopic(i), found, possible)
		}
		c.possible[i] = []topicState{found}
	}
	return nil
}

func describeTopic(ctx context.Context, broker *harness.Process, admin *kadm.Client, topic string) (found topicState, err error) {
	stored, err := fixture.Fetch(ctx, broker, topic, 0)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		if _, err := os.Stat(filepath.Join(broker.DataDir, topic+"-0")); err == nil {
			return found, errors.New("it is deleted, but its directory is not")
		}
		return found, nil
	}
	if err != nil {
		return found, err
	}
	for _, r := range stored.Records {
		found.record += string(r.Value)
	}
	described, err := admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return found, err
	}
	for _, setting := range described[0].Configs {
		if setting.Key == churnSetting {
			found.setting = setting.MaybeValue()
		}
	}
	return found, described[0].Err
}
