//go:build chaos

package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-broker/penstock/tools/internal/fixture"
	"github.com/penstock-broker/penstock/tools/internal/workload"
)

const (
	topic      = "chaos"
	partitions = 6
	replicas   = 3

	clientTimeout = 2 * time.Second
	// overlaps is how many pairs of outages follow the single faults.
	overlaps = 4
)

func TestChaos(t *testing.T) {
	t.Parallel()
	if *brokerCount < replicas || *brokerCount > 9 {
		t.Fatalf("-brokers is %d, want 3 to 9", *brokerCount)
	}
	for run := range *runs {
		seed := *firstSeed + run
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			runChaos(t, seed)
		})
	}
}

func runChaos(t *testing.T, seed uint64) {
	c := startCluster(t, seed)
	steps := c.schedule()
	_, err := kadm.NewClient(fixture.Client(t, c.brokers[0])).CreateTopic(fixture.Context(t), partitions, replicas, nil, topic)
	fixture.Must(t, "create the topic", err)
	load := startLoad(c, seed)
	load.AwaitProgress()
	for _, step := range steps {
		v := c.await("the cluster to be whole")
		load.CheckOffsets()
		if t.Failed() {
			break
		}
		c.note("== %s, with controller %d", step, v.controller)
		c.inject(step, v)
		c.await("the cluster to recover from " + step)
		c.note("the cluster is whole")
		load.AwaitProgress()
	}
	c.note("== the end")
	load.Finish()
	c.checkReplicas()
}

func startLoad(c *cluster, seed uint64) *workload.Load {
	load := workload.New(c.t, c.brokers, workload.Options{
		Topic: topic, Partitions: partitions, Seed: seed, Pause: 4 * time.Millisecond, Timeout: clientTimeout,
	})
	load.Produce()
	load.ProduceNative()
	load.Transact()
	load.TransactClassic()
	load.Bookmark()

	load.Consume(workload.Consumer{})
	load.ConsumeNative(workload.Consumer{ReadCommitted: true})
	for range 2 {
		load.Consume(workload.Consumer{Group: "classic", ReadCommitted: true})
		load.Consume(workload.Consumer{Group: "server-assigned", ReadCommitted: true, ServerAssigned: true})
		load.ConsumeNative(workload.Consumer{Group: "native"})
	}
	return load
}

// schedule returns the steps of a run. Each is a procedure, or outages with + between them.
func (c *cluster) schedule() []string {
	outageNames := slices.Sorted(maps.Keys(outages))
	steps := slices.Concat(outageNames, slices.Sorted(maps.Keys(procedures)))
	if *faultNames == "" {
		steps = shuffled(c, steps)
		for range overlaps {
			steps = append(steps, pick(c, outageNames)+"+"+pick(c, outageNames))
		}
		return steps
	}
	chosen := strings.Split(*faultNames, ",")
	for _, step := range chosen {
		unknown := func(name string) bool { return outages[name] == nil }
		if procedures[step] == nil && slices.ContainsFunc(strings.Split(step, "+"), unknown) {
			c.t.Fatalf("-faults has %q: choose from %s, of which the first %d can overlap", step, strings.Join(steps, ", "), len(outageNames))
		}
	}
	return chosen
}

// inject starts outages one after another and ends them in the same order.
// The first mostly lasts long enough for the cluster to act on it.
func (c *cluster) inject(step string, v view) {
	if procedure := procedures[step]; procedure != nil {
		procedure(c, v)
		return
	}
	var ends []func()
	for name := range strings.SplitSeq(step, "+") {
		ends = append(ends, outages[name](c, v))
		c.hold(2*detection/3, 2*detection)
	}
	for i, end := range ends {
		if i > 0 {
			c.hold(0, 2*detection)
		}
		end()
	}
}
