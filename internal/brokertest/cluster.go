package brokertest

import (
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/server"
)

// Cluster is several Penstocks in the test's process. They are stopped when the test ends.
type Cluster struct {
	// Brokers are in order of id, which counts from 1.
	Brokers []*Broker

	t        testing.TB
	voters   map[int32]string
	settings map[string]string
}

// StartCluster returns count running voters with the given settings. The nth of own, if any, is laid over those for broker n+1.
func StartCluster(t testing.TB, count int, settings map[string]string, own ...map[string]string) *Cluster {
	t.Helper()
	c := NewCluster(t, count, settings, own...)
	c.Start()
	return c
}

// NewCluster is StartCluster without the start, for a test that changes the brokers' Options first.
func NewCluster(t testing.TB, count int, settings map[string]string, own ...map[string]string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, voters: map[int32]string{}, settings: settings}
	for i := range count {
		c.voters[int32(i+1)] = freeAddr(t)
	}
	own = append(own, make([]map[string]string, count)...)
	for i := range count {
		c.NewBroker(own[i])
	}
	t.Cleanup(c.Stop)
	return c
}

// NewBroker sets up a broker with the next id and does not start it. One beyond the first count does not vote.
func (c *Cluster) NewBroker(own map[string]string) *Broker {
	c.t.Helper()
	id := int32(len(c.Brokers) + 1)
	settings := map[string]string{"node.id": strconv.Itoa(int(id))}
	maps.Copy(settings, c.settings)
	maps.Copy(settings, own)
	b := newPenstock(c.t, settings)
	b.ID = id
	b.Options.Cluster = server.ClusterOptions{Voters: maps.Clone(c.voters), Listen: c.voters[id]}
	if c.voters[id] == "" {
		b.Options.Cluster.Listen = freeAddr(c.t)
	}
	c.Brokers = append(c.Brokers, b)
	return b
}

// Add starts one more broker, which does not vote.
func (c *Cluster) Add(own map[string]string) *Broker {
	c.t.Helper()
	b := c.NewBroker(own)
	c.Start(b)
	return b
}

// Broker returns the broker with the given id.
func (c *Cluster) Broker(id int32) *Broker { return c.Brokers[id-1] }

// Start starts the given brokers side by side, or else all that are stopped, since one alone may have to
// wait for a quorum. It returns once every running broker knows that they serve.
func (c *Cluster) Start(brokers ...*Broker) {
	c.t.Helper()
	if len(brokers) == 0 {
		brokers = c.filter(false)
	}
	errs := make([]error, len(brokers))
	var starting sync.WaitGroup
	for i, b := range brokers {
		starting.Go(func() { errs[i] = b.TryStart(c.t.Context()) })
	}
	starting.Wait()
	for i, err := range errs {
		if err != nil {
			c.t.Fatalf("start broker %d: %v", brokers[i].ID, err)
		}
	}
	for _, witness := range c.Running() {
		for _, b := range brokers {
			Eventually(c.t, "every broker knows of the others", func() bool { return witness.Metadata().Image().Broker(b.ID).Active() })
		}
	}
}

// Stop stops all brokers side by side.
func (c *Cluster) Stop() {
	var stopping sync.WaitGroup
	for _, b := range c.Brokers {
		stopping.Go(b.Stop)
	}
	stopping.Wait()
}

// Running returns the brokers that are not stopped.
func (c *Cluster) Running() []*Broker { return c.filter(true) }

func (c *Cluster) filter(running bool) (brokers []*Broker) {
	for _, b := range c.Brokers {
		if (b.running != nil) == running {
			brokers = append(brokers, b)
		}
	}
	return brokers
}

// Controller waits until a broker is the controller, and returns it.
func (c *Cluster) Controller() (controller *Broker) {
	c.t.Helper()
	Eventually(c.t, "there is a controller", func() bool {
		for _, b := range c.Running() {
			if b.Metadata().IsController() {
				controller = b
			}
		}
		return controller != nil
	})
	return controller
}

// KafkaAddrs returns the Kafka port of every broker, running or not.
func (c *Cluster) KafkaAddrs() (addresses []string) {
	for _, b := range c.Brokers {
		addresses = append(addresses, b.KafkaAddr)
	}
	return addresses
}

// Client returns a franz-go client that knows of every broker, and is closed when the test ends.
func (c *Cluster) Client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	return c.Brokers[0].Client(append([]kgo.Opt{kgo.SeedBrokers(c.KafkaAddrs()...)}, options...)...)
}

// Log returns what all brokers have logged so far.
func (c *Cluster) Log() string {
	var all strings.Builder
	for _, b := range c.Brokers {
		all.WriteString(b.Log())
	}
	return all.String()
}

// Wipe stops Penstock if it runs, and empties its data directory.
func (b *Broker) Wipe() {
	b.t.Helper()
	b.Stop()
	if err := os.RemoveAll(b.Options.DataDir); err != nil {
		b.t.Fatal(err)
	}
}
