//go:build !race

// When an address changes, raft stores the server's unchanged id again while its replication reads it without the lock.

package server_test

import (
	"testing"

	"github.com/penstock-broker/penstock/internal/brokertest"
)

func TestAddressesMayChange(t *testing.T) {
	t.Parallel()
	c := brokertest.StartCluster(t, 3, nil)
	move := func(b *brokertest.Broker, told ...*brokertest.Broker) {
		b.Options.Cluster.Listen = freeAddr(t)
		for _, other := range told {
			other.Options.Cluster.Voters[b.ID] = b.Options.Cluster.Listen
		}
	}
	wantAddresses := func() {
		t.Helper()
		for _, m := range wantQuorum(t, c.Broker(2), []int32{1, 2, 3}, nil).Voters {
			want := c.Broker(m.ID).Options.Cluster.Listen
			if registered := c.Broker(2).Metadata().Image().Broker(m.ID).ClusterAddr; m.Address != want || registered != want {
				t.Errorf("broker %d is at %s, but raft has %s and the image %s", m.ID, want, m.Address, registered)
			}
		}
	}

	// One moves, and only its own flags say so, while it is needed for the quorum.
	c.Broker(1).Stop()
	c.Broker(3).Stop()
	move(c.Broker(3), c.Broker(3))
	c.Start(c.Broker(3))
	c.Start(c.Broker(1))
	wantAddresses()

	c.Stop()
	for _, b := range c.Brokers {
		move(b, c.Brokers...)
	}
	c.Start()
	wantAddresses()
}
