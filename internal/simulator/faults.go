package simulator

import (
	"slices"
	"strconv"
	"time"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
)

const (
	faultKinds   = 18
	longestFault = 10 * time.Second
)

// faults each do something to a running broker, or to a partition, for about the given time.
var faults = [faultKinds]func(w *world, p *process, lasting time.Duration){
	(*world).isolate, (*world).cutLink, (*world).holdLink, (*world).spoilNetwork,
	(*world).pause, (*world).starveOfMetadata, (*world).delayProposals, (*world).replaceController, (*world).declareDead,
	(*world).stopCleanly, (*world).crash, (*world).crashAll, (*world).wipe, (*world).failLogs,
	(*world).reassign, (*world).elect, (*world).changeMinInSync, (*world).expireRecords,
}

func (w *world) injectFaults() {
	if w.calm {
		return
	}
	kind := w.rng.IntN(faultKinds)
	for tries := 0; w.rng.IntN(4) >= w.faultWeights[kind] && tries < 100; tries++ {
		kind = w.rng.IntN(faultKinds)
	}
	victim := pick(w.rng, w.nodes...)
	if leader := w.placement(w.rng.IntN(w.partitions)).Leader; leader != cluster.NoLeader && w.chance(0.4) {
		victim = w.nodes[leader]
	}
	if victim.process != nil {
		faults[kind](w, victim.process, w.upTo(longestFault))
	}
	w.after(w.upTo(w.faultGap), w.injectFaults)
}

// stopFaults mends the network and starts every broker. What is under way runs its course.
func (w *world) stopFaults() {
	w.note("the faults stop")
	w.calm, w.network = true, newNetwork(w.brokers)
	for _, n := range w.nodes {
		w.start(n)
	}
	w.awaitHealing()
}

// produce writes to every broker that takes itself for a leader, as producers with old metadata would.
func (w *world) produce() {
	if !w.calm {
		w.writeToLeaders(w.rng.IntN(w.partitions), w.chance(0.8))
		w.after(w.upTo(w.writeGap), w.produce)
	}
}

func (w *world) writeToLeaders(partition int, acksAll bool) {
	for _, n := range w.nodes {
		if p := n.process; p != nil && p.pausedUntil <= w.now && p.copies[partition] != nil {
			p.copies[partition].write(acksAll)
		}
	}
}

func (w *world) isolate(p *process, lasting time.Duration) {
	direction := pick(w.rng, "both ways", "inwards", "outwards")
	w.note("broker %d is cut off %s for %v", p.id, direction, lasting)
	for other := range w.nodes {
		if direction != "inwards" {
			w.network.links[p.id][other].cutUntil = w.now + lasting
		}
		if direction != "outwards" {
			w.network.links[other][p.id].cutUntil = w.now + lasting
		}
	}
}

func (w *world) cutLink(p *process, lasting time.Duration) {
	other := w.rng.IntN(w.brokers)
	w.note("broker %d cannot reach broker %d for %v", other, p.id, lasting)
	w.network.links[other][p.id].cutUntil = w.now + lasting
}

func (w *world) holdLink(p *process, lasting time.Duration) {
	other := w.rng.IntN(w.brokers)
	w.note("messages from broker %d to broker %d are held up for %v", other, p.id, lasting)
	w.network.links[other][p.id].heldUntil = w.now + lasting
}

func (w *world) spoilNetwork(*process, time.Duration) {
	n := &w.network
	n.loss, n.duplication, n.delay = pick(w.rng, 0, 0.01, 0.1), pick(w.rng, 0, 0.02, 0.2), pick(w.rng, 0, 0.01, 0.1)
	w.note("the network loses %v of messages, repeats %v and delays %v", n.loss, n.duplication, n.delay)
}

func (w *world) pause(p *process, lasting time.Duration) {
	w.note("broker %d pauses for %v", p.id, lasting)
	p.pausedUntil = w.now + lasting
	if t := w.metadata.term; t != nil && t.host == p && w.chance(0.7) {
		w.deposeController()
	}
}

func (w *world) starveOfMetadata(p *process, lasting time.Duration) {
	w.note("broker %d gets no metadata for %v", p.id, lasting)
	p.staleUntil = w.now + lasting
}

func (w *world) delayProposals(p *process, lasting time.Duration) {
	w.note("the ISR changes of broker %d wait for %v", p.id, lasting)
	p.muteUntil = w.now + lasting
}

// ambush sometimes harms a follower while the proposal to admit it is on its way, a race that random faults seldom meet.
func (w *world) ambush(leader *process, follower int32) {
	if p := w.nodes[follower].process; p != nil && !w.calm && w.chance(0.02) {
		w.delayProposals(leader, 2*sessionTimeout)
		w.crash(p, 0)
	}
}

func (w *world) replaceController(*process, time.Duration) { w.deposeController() }

// declareDead is mistaken about a broker that runs.
func (w *world) declareDead(p *process, _ time.Duration) {
	w.operate(func(c *cluster.Controller, im *cluster.Image) []cluster.Record { return c.Dead(im, p.id, p.epoch) })
}

func (w *world) restartAfter(id int32, delay time.Duration) {
	w.after(delay, func() { w.start(w.nodes[id]) })
}

func (w *world) stopCleanly(p *process, lasting time.Duration) {
	if p.phase == cluster.PhaseReady && !p.logsFailed && p.pausedUntil <= w.now {
		w.note("broker %d begins to stop", p.id)
		w.tally["clean stop"]++
		p.stop(func() { w.restartAfter(p.id, lasting) })
	}
}

func (w *world) crash(p *process, lasting time.Duration) {
	if w.flushes() || w.damage(p) {
		w.kill(p, lasting)
	}
}

func (w *world) crashAll(*process, time.Duration) {
	for _, i := range w.rng.Perm(w.brokers) {
		if p := w.nodes[i].process; p != nil {
			w.crash(p, w.upTo(longestFault))
		}
	}
}

// kill ends a process, and mostly takes unsynced records with it.
func (w *world) kill(p *process, lasting time.Duration) {
	for partition, l := range p.disk.logs {
		if l != nil && l.synced < l.end() && w.chance(0.8) {
			w.tally["unsynced records lost"]++
			l.cut(l.synced + w.rng.Int64N(l.end()-l.synced))
			w.note("partition %d: broker %d loses the records from %d", partition, p.id, l.end())
		}
	}
	p.end()
	w.restartAfter(p.id, lasting)
	if w.chance(0.5) { // its connections are seen to close
		w.declareDead(p, 0)
	}
}

func (w *world) wipe(p *process, lasting time.Duration) {
	if w.damage(p) {
		w.note("broker %d loses its disk", p.id)
		w.tally["disk wiped"]++
		w.nodes[p.id].disk = newDisk(w.partitions, p.incarnation)
		w.kill(p, lasting)
	}
}

func (w *world) failLogs(p *process, lasting time.Duration) {
	if p.phase == cluster.PhaseReady && (w.flushes() || w.damage(p)) {
		w.note("the logs of broker %d fail", p.id)
		p.logsFailed = true
		p.after(lasting, func() { w.kill(p, 0) })
	}
}

// damage charges a broker's replicas to the budget, unless that would exceed it.
func (w *world) damage(p *process) bool {
	for partition, h := range w.histories {
		replicas, damaged := w.placement(partition).Replicas, 0
		for _, id := range replicas {
			if id == p.id || h.damaged[id] {
				damaged++
			}
		}
		if w.promise != convergent && slices.Contains(replicas, p.id) && damaged >= w.minInSync {
			return false
		}
	}
	w.nodes[p.id].lossyStart = p.incarnation
	for _, h := range w.histories {
		h.damaged[p.id] = true
	}
	return true
}

func (w *world) reassign(*process, time.Duration) {
	move := cluster.Reassignment{PartitionRef: cluster.PartitionRef{Topic: topicName, Partition: w.rng.Int32N(int32(w.partitions))}}
	if !w.placement(int(move.Partition)).Reassigning() || w.chance(0.5) {
		for _, id := range w.rng.Perm(w.brokers)[:min(w.brokers, w.minInSync+w.rng.IntN(3))] {
			move.Replicas = append(move.Replicas, int32(id))
		}
	}
	w.operate(func(c *cluster.Controller, im *cluster.Image) []cluster.Record {
		results, records := c.Reassign(im, []cluster.Reassignment{move})
		w.note("partition %d: a reassignment to %v gives the error %v", move.Partition, move.Replicas, results[0].Err)
		if move.Replicas == nil && results[0].Err == nil {
			w.tally["reassignment cancelled"]++
		}
		return records
	})
}

func (w *world) elect(*process, time.Duration) {
	w.holdElection(w.promise == convergent && w.chance(0.5))
}

func (w *world) holdElection(unclean bool) {
	w.operate(func(c *cluster.Controller, im *cluster.Image) []cluster.Record {
		_, records := c.Elect(im, cluster.Election{Unclean: unclean, All: true})
		return records
	})
}

func (w *world) changeMinInSync(*process, time.Duration) {
	value := strconv.Itoa(w.minInSync + w.rng.IntN(2))
	w.operate(func(_ *cluster.Controller, im *cluster.Image) []cluster.Record {
		w.note("min.insync.replicas becomes %s", value)
		records, err := im.Alteration(cluster.Alteration{
			Resource: cluster.Resource{Scope: config.ScopeTopic, Name: topicName},
			Edits:    []config.Edit{{Name: "min.insync.replicas", Value: &value}},
		})
		if err != nil {
			w.fail("min.insync.replicas cannot be set: %v", err)
		}
		return records
	})
}

// expireRecords lets retention take some of the committed records, which each replica does in its own time.
func (w *world) expireRecords(*process, time.Duration) {
	h := pick(w.rng, w.histories...)
	h.expired = max(h.expired, int64(len(h.committed)-pick(w.rng, 0, 3, 30)))
}
