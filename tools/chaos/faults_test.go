//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// An outage begins at once, and lasts until the function that it returns is
// called. Any two may overlap. The view is from before both.
type outage func(c *cluster, v view) (end func())

var outages = map[string]outage{
	"kill":            func(c *cluster, v view) func() { return c.kill(c.aLeader(v)) },
	"kill-controller": func(c *cluster, v view) func() { return c.kill(v.controller) },
	"kill-all":        func(c *cluster, _ view) func() { return c.kill(c.allBut()...) },

	"pause":            func(c *cluster, v view) func() { return c.pause(c.aLeader(v)) },
	"pause-controller": func(c *cluster, v view) func() { return c.pause(v.controller) },

	// Clients still reach a broker that is cut off from the others, and it goes on taking their records.
	"isolate":            func(c *cluster, v view) func() { return c.isolate(c.aLeader(v)) },
	"isolate-controller": func(c *cluster, v view) func() { return c.isolate(v.controller) },
	"split-pair": func(c *cluster, v view) func() {
		id := c.aLeader(v)
		other := pick(c, c.allBut(id))
		return c.cut(link{from: id, to: other}, link{from: other, to: id})
	},
	"drop-one-way": func(c *cluster, v view) func() { return c.cut(c.linksOf(c.aLeader(v), c.random.IntN(2) == 0, 0)...) },
	// The connections that are opened the other way keep working.
	"dial-one-way": func(c *cluster, v view) func() {
		return c.cut(c.linksOf(c.aLeader(v), c.random.IntN(2) == 0, clusterPort)...)
	},
	"cut-clients": func(c *cluster, v view) func() {
		id := c.aLeader(v)
		return c.cut(link{from: clients, to: id}, link{from: id, to: clients})
	},
	// The broker stores and replicates what it cannot acknowledge, and the retries go to its successor.
	"lose-answers": func(c *cluster, v view) func() {
		id := c.aLeader(v)
		mend := c.cut(link{from: id, to: clients})
		c.hold(detection/20, detection/5)
		defer mend()
		return c.kill(id)
	},
}

// A procedure starts on a whole cluster, and runs to its end alone.
var procedures = map[string]func(c *cluster, v view){
	"rolling-restart": (*cluster).rollingRestart,
	"wipe":            (*cluster).wipe,
	"reassign":        (*cluster).reassign,
	"strand":          (*cluster).strand,
}

// hold is a fault's timing, not a wait.
func (c *cluster) hold(least, most time.Duration) {
	time.Sleep(least + time.Duration(c.random.Int64N(int64(most-least))))
}

func pick[T any](c *cluster, from []T) T { return from[c.random.IntN(len(from))] }

func shuffled[T any](c *cluster, all []T) []T {
	c.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

func (c *cluster) allBut(left ...int32) (ids []int32) {
	for _, b := range c.brokers {
		if !slices.Contains(left, b.NodeID) {
			ids = append(ids, b.NodeID)
		}
	}
	return ids
}

func (c *cluster) aPartition(v view) (int32, placement) {
	index := c.random.Int32N(partitions)
	return index, v.partitions[partitionName(topic, index)]
}

func (c *cluster) aLeader(v view) int32 {
	_, p := c.aPartition(v)
	return p.leader
}

func (c *cluster) linksOf(id int32, inbound bool, port int) (links []link) {
	for _, other := range c.allBut(id) {
		if inbound {
			links = append(links, link{other, id, port})
		} else {
			links = append(links, link{id, other, port})
		}
	}
	return links
}

func (c *cluster) isolate(id int32) (mend func()) {
	return c.cut(append(c.linksOf(id, true, 0), c.linksOf(id, false, 0)...)...)
}

func (c *cluster) rollingRestart(view) {
	for _, id := range shuffled(c, c.allBut()) {
		c.note("stop %d", id)
		fixture.Must(c.t, "stop a broker", c.brokers.Node(id).Stop())
		c.revive(c.brokers.Node(id))
		c.await("a restarted broker to catch up")
	}
}

// wipe brings a broker back empty. Half of the time the others are down too, and start with it.
func (c *cluster) wipe(v view) {
	id := c.aLeader(v)
	revive := c.kill(pick(c, [][]int32{{id}, c.allBut()})...)
	c.note("wipe %d", id)
	fixture.Must(c.t, "wipe a disk", os.RemoveAll(c.brokers.Node(id).DataDir))
	c.hold(0, detection)
	revive()
}

// strand lets a follower fall out of sync, and then kills the leader as the
// follower returns. The other follower alone has all that was acknowledged.
func (c *cluster) strand(v view) {
	_, p := c.aPartition(v)
	followers := slices.DeleteFunc(slices.Clone(p.replicas), func(id int32) bool { return id == p.leader })
	resume := c.pause(followers[0]) // next in line, were it in sync
	c.hold(2*detection, 5*detection/2)
	revive := c.kill(p.leader)
	resume()
	c.hold(3*detection/2, 2*detection)
	revive()
}

// reassign takes a partition from its leader, and then gives it three replicas
// again, with a kill while the new one is being filled.
func (c *cluster) reassign(v view) {
	index, p := c.aPartition(v)
	others := shuffled(c, c.allBut(p.leader))
	c.move(index, others[:min(replicas, len(others))], func() {})
	c.move(index, shuffled(c, c.allBut())[:replicas], func() { c.kill(pick(c, c.allBut()))() })
}

func (c *cluster) move(index int32, target []int32, meanwhile func()) {
	c.note("move partition %d to %v", index, target)
	client := fixture.Client(c.t, c.brokers[0])
	defer client.Close()
	var request kadm.AlterPartitionAssignmentsReq
	request.Assign(topic, index, target)
	fixture.Eventually(c.t, "a reassignment to be accepted", func() error {
		results, err := kadm.NewClient(client).AlterPartitionAssignments(c.t.Context(), request)
		return errors.Join(err, results.Error())
	})
	meanwhile()
	c.await("a reassignment to finish", func(v view) error {
		if p := v.partitions[partitionName(topic, index)]; !slices.Equal(p.replicas, target) {
			return fmt.Errorf("the partition is %+v", p)
		}
		return nil
	})
}
