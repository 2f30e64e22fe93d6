package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/peer"
)

// Every cluster starts with one voter, its founder, and the others join it. The
// founder is the broker that has data from running alone, or else the lowest id.
// It founds only once all in --peers have answered that they have no other cluster.
// A majority would not do: it may have lost its disks while the rest is down.

const (
	// firstSurveyTimeout is longer than later ones, because all connections are new.
	firstSurveyTimeout = time.Second
	// joinTimeout bounds one attempt to register.
	joinTimeout = 10 * time.Second
)

func (c *Cluster) join(ctx context.Context) error {
	peers := c.roster.peers
	peers.OnBreak(c.lead.noteBreak)
	peer.Handle(peers, statusMethod, c.serveStatus)
	peer.Handle(peers, catchUpMethod, c.serveCatchUp)
	c.serveOperations()
	peers.Serve(c.dir.ClusterID)

	// Nothing is written until it is known that the directory may be used here.
	founder, err := c.findCluster(ctx)
	if err != nil {
		return err
	}
	if founder && c.dir.ClusterID == "" {
		if err := c.adopt(datadir.NewTextID(), false); err != nil {
			return err
		}
	}
	if err := c.openStorage(); err != nil {
		return err
	}
	// A broker with raft state may be needed for the quorum. One without starts
	// raft only when it has a cluster id to store its first entry under.
	if !c.quorum.fresh {
		if err := c.startAsMember(c.dir.ClusterID); err != nil {
			return err
		}
	}
	admitted, err := c.register(ctx)
	if err != nil {
		return err
	}
	if c.quorum.fresh {
		if err := c.startAsMember(admitted.Response.ClusterID); err != nil {
			return err
		}
	}
	c.startSession(admitted.Response.Epoch)
	if err := c.persist(ctx, "waiting for the metadata to arrive", func(ctx context.Context) error {
		return c.machine.awaitIndex(ctx, admitted.Index)
	}); err != nil {
		return err
	}
	// Only now, so that no majority has to wait for it to catch up.
	if _, listed := c.roster.voters[c.self.ID]; !listed || c.quorum.votes() {
		return nil
	}
	return c.persist(ctx, "waiting to become a voter", func(ctx context.Context) error {
		_, err := promoting.ask(ctx, c, new(c.quorum.transport.id))
		return err
	})
}

func (c *Cluster) adopt(clusterID string, member bool) error {
	if err := c.dir.Amend(func(id *datadir.Identity) { id.ClusterID, id.Member = clusterID, member }); err != nil {
		return err
	}
	c.clusterID.Store(&clusterID)
	c.roster.peers.SetClusterID(clusterID)
	return nil
}

func (c *Cluster) startAsMember(clusterID string) error {
	if err := c.adopt(clusterID, true); err != nil {
		return err
	}
	return c.startRaft()
}

// findCluster waits until this broker may go on, and reports whether it does so as the founder.
func (c *Cluster) findCluster(ctx context.Context) (founder bool, err error) {
	_, listed := c.roster.voters[c.self.ID]
	grows := c.dir.ClusterID != "" && !c.dir.Member
	if grows && !listed {
		return false, c.refused(fmt.Sprintf("its data directory holds cluster %s from running alone; "+
			"list this node in --peers to grow that cluster, or give it an empty directory to join another", c.dir.ClusterID))
	}
	for rounds, remind := 0, newReminder(); ; rounds++ {
		all := c.survey(ctx, firstSurveyTimeout)
		if err := cmp.Or(c.checkCluster(all), c.checkID(ctx, all)); err != nil || c.dir.Member {
			return false, err
		}
		leader, _ := all.leader()
		why := "waiting for a controller to join"
		switch clusters := all.clusters(); {
		case len(clusters) > 1:
			why = "waiting, because the brokers in --peers belong to different clusters"
		case !grows && leader != nobody:
			return false, nil
		case !grows && (len(clusters) > 0 || !listed):
		case slices.ContainsFunc(all, func(s sighting) bool { return s.status == nil }):
			why = "waiting for every broker in --peers, without which no cluster forms"
		case slices.ContainsFunc(all, func(s sighting) bool { return !slices.Equal(s.Listed, c.listed()) }):
			why = "waiting, because the brokers were given different ids in --peers"
		case grows || c.self.ID == c.listed()[0]:
			return true, nil
		}
		if remind.isDue() {
			c.logger.Warn(why, "others", all)
		}
		if !pause(ctx, ctx, backoff(rounds)) {
			return false, ctx.Err()
		}
	}
}

// clusters returns the ids of the clusters that those who answered belong to.
func (all survey) clusters() (ids []string) {
	for _, s := range all {
		if s.status != nil && s.ClusterID != "" && !slices.Contains(ids, s.ClusterID) {
			ids = append(ids, s.ClusterID)
		}
	}
	return ids
}

// checkID refuses a broker if another with its id answers where --peers or the others expect it.
// The controller would too, but by then a copy of a data directory could have voted in the place of the original.
func (c *Cluster) checkID(ctx context.Context, all survey) error {
	addresses := map[string]bool{c.roster.voters[c.self.ID]: true}
	for _, s := range all {
		if s.status != nil {
			addresses[s.AskerAddress] = true
		}
	}
	delete(addresses, "")
	for address := range addresses {
		asking, cancel := context.WithTimeout(ctx, firstSurveyTimeout)
		s, err := c.statusAt(asking, c.self.ID, address)
		if cancel(); err == nil && s.Incarnation != c.self.Incarnation {
			return c.refused(idTaken(c.self.ID, address))
		}
	}
	return nil
}

func idTaken(node int32, address string) string {
	return fmt.Sprintf("node id %d is taken by the broker that runs at %s; give this one another --node-id", node, address)
}

// checkCluster refuses a broker whose peers belong to another cluster. A member
// is refused only if it is outnumbered, since the stranger may be the other one.
func (c *Cluster) checkCluster(all survey) error {
	var strangers []error
	for _, s := range all {
		if stranger, ok := errors.AsType[*peer.StrangerError](s.err); ok && stranger.OtherCluster != "" {
			strangers = append(strangers, s.err)
		}
	}
	if len(strangers) == 0 || c.dir.Member && len(strangers) <= len(all)/2 {
		return nil
	}
	return c.refused(fmt.Sprintf("its data directory belongs to cluster %s, unlike %v; correct --peers, or give it an empty directory",
		c.dir.ClusterID, strangers[0]))
}

func (c *Cluster) refused(reason string) error {
	return fmt.Errorf("the broker in %s is refused: %s", c.dir.Path, reason)
}

func (c *Cluster) registration() *Registration {
	return &Registration{ClusterID: c.dir.ClusterID, Broker: c.self, CleanEpoch: c.cleanEpoch()}
}

// register waits for a controller, and has it admit this broker.
func (c *Cluster) register(ctx context.Context) (*verdict[admission], error) {
	request := c.registration()
	var duplicateSince time.Time
	for rounds, remind := 0, newReminder(); ; rounds++ {
		changed := c.lead.changed.next()
		all := c.survey(ctx, surveyTimeout)
		if err := c.checkCluster(all); err != nil {
			return nil, err
		}
		if node, _ := all.leader(); node == c.self.ID { // the controller that would refuse it has its id
			if err := c.checkID(ctx, all); err != nil {
				return nil, err
			}
		}
		if c.quorum.fresh {
			c.believe(all)
		}
		attempt, cancel := context.WithTimeout(ctx, joinTimeout)
		v, err := registering.try(attempt, c, request)
		cancel()
		switch {
		case err == nil && v.Response.Refusal != "":
			return nil, c.refused(v.Response.Refusal)
		case err == nil:
			return v, nil
		case c.machine.failed() != nil:
			return nil, c.metadataError(c.machine.failed())
		case errcode.Of(err) != errcode.DuplicateBrokerRegistration:
		case duplicateSince.IsZero():
			duplicateSince = time.Now()
		case time.Since(duplicateSince) > 2*c.settings.SessionTimeout: // a dead one's session would have run out
			return nil, c.refused(*errcode.MessageOf(err))
		}
		switch {
		case !remind.isDue():
		case c.leader() == nobody:
			c.logger.Warn("waiting for a quorum: a majority of the voters must be running, with their data", "others", all)
		default:
			c.logger.Warn("waiting for the controller to admit this broker", "cause", err)
		}
		if !pause(ctx, changed, backoff(rounds)) {
			return nil, ctx.Err()
		}
	}
}

// persist repeats a step of the start until it succeeds, ctx ends or this broker has to stop.
func (c *Cluster) persist(ctx context.Context, waiting string, step func(context.Context) error) error {
	for failures, remind := 0, newReminder(); ; failures++ {
		attempt, cancel := context.WithTimeout(ctx, c.settings.SessionTimeout)
		err := step(attempt)
		if cancel(); err == nil {
			return nil
		}
		select {
		case fatal := <-c.failure:
			return fatal
		default:
		}
		if !pause(ctx, ctx, backoff(failures)) {
			return ctx.Err()
		}
		if remind.isDue() {
			c.logger.Warn(waiting, "cause", err)
		}
	}
}
