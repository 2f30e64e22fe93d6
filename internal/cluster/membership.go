package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// admission is the controller's answer to a registration.
type admission struct {
	ClusterID string `json:"cluster_id"`
	Epoch     int64  `json:"epoch"`
	// Refusal says why the broker must not try again.
	Refusal string `json:"refusal,omitempty"`
}

var registering = &operation[Registration, admission]{method: "register", prepare: vet, run: (*office).admit}

// vet makes sure that a broker that registers has its id to itself, and can be reached.
func vet(ctx context.Context, c *Cluster, request *Registration) (*admission, error) {
	if c.lone() {
		return nil, nil
	}
	var image *Image // through the office, because only there is it known to be the newest
	if err := c.submit(ctx, false, func(o *office) error { image = o.image(); return nil }); err != nil {
		return nil, err
	}
	b := &request.Broker
	if b.ID == c.self.ID && b.Incarnation != c.self.Incarnation {
		return &admission{Refusal: idTaken(b.ID, c.self.ClusterAddr)}, nil
	}
	if old := image.Broker(b.ID); old != nil && old.Incarnation != b.Incarnation {
		switch c.inquire(ctx, old) {
		case alive:
			return &admission{Refusal: idTaken(b.ID, old.ClusterAddr)}, nil
		case dead:
			if err := c.declareDead(ctx, old); err != nil {
				return nil, err
			}
		case silent:
		}
	}
	if b.ID == c.self.ID {
		return nil, nil
	}
	s, err := c.statusAt(ctx, b.ID, b.ClusterAddr)
	if err == nil && s.Incarnation != b.Incarnation {
		return &admission{Refusal: idTaken(b.ID, b.ClusterAddr)}, nil
	} else if err != nil {
		return nil, errcode.New(errcode.BrokerNotAvailable, "the controller cannot reach this broker (see --cluster-advertise): %v", err)
	}
	return nil, nil
}

func (o *office) admit(request *Registration) (*admission, error) {
	registration, image, clusterID := *request, o.image(), *o.clusterID.Load()
	if registration.ClusterID == "" {
		registration.ClusterID = clusterID
	}
	if image.ClusterID != "" && image.ClusterID != registration.ClusterID {
		reason := fmt.Sprintf("the metadata belongs to cluster %s, but the data directory to cluster %s", image.ClusterID, registration.ClusterID)
		return &admission{Refusal: reason}, nil
	}
	epoch, records, err := o.controller.Register(image, registration, time.Now())
	if err != nil {
		return nil, err
	}
	if o.lone() {
		// Nobody sends it work before it is ready, so its start need not wait for a second entry.
		var ready []record
		ready, err = o.controller.Heartbeat(image.after(records), Heartbeat{ID: o.self.ID, Epoch: epoch, Phase: PhaseReady}, time.Now())
		records = append(records, ready...)
	} else {
		err = o.seat(&registration.Broker)
	}
	if err != nil {
		return nil, err
	}
	return &admission{ClusterID: clusterID, Epoch: epoch}, o.commitAll(records)
}

// after returns the image that records lead to.
func (im *Image) after(records []record) *Image {
	next := im.draft()
	for _, r := range records {
		next.apply(r)
	}
	return next
}

// seat makes raft send to b at its present address, and forget the directories that it had before.
func (o *office) seat(b *Broker) error {
	wanted := serverOf(b)
	if err := o.unseat(b.ID, wanted.ID); err != nil {
		return err
	}
	if s, member := findServer(o.quorum.raft, wanted.ID); member && s.Address == wanted.Address {
		return nil
	}
	// A voter stays one.
	return o.reconfigure(o.quorum.raft.AddNonvoter(wanted.ID, wanted.Address, 0, enqueueTimeout))
}

// unseat takes every server of a node out of raft, except one.
func (o *office) unseat(node int32, except raft.ServerID) error {
	for _, s := range servers(o.quorum.raft) {
		if nodeOf(s.ID) == node && s.ID != except {
			if err := o.reconfigure(o.quorum.raft.RemoveServer(s.ID, 0, enqueueTimeout)); err != nil {
				return err
			}
			o.logger.Info("a broker's directory has left the quorum", "server", s.ID)
		}
	}
	return nil
}

func (o *office) reconfigure(change raft.Future) error {
	err := outcomeOf(change)
	o.lapsed = o.lapsed || err != nil
	return err
}

// promoting gives a vote to a server that has caught up.
var promoting = &operation[raft.ServerID, none]{
	method: "promote",
	run: func(o *office, id *raft.ServerID) (*none, error) {
		s, member := findServer(o.quorum.raft, *id)
		if !member {
			return nil, errcode.New(errcode.BrokerIDNotRegistered, "raft server %s is not part of the cluster", *id)
		}
		if s.Suffrage == raft.Voter {
			return &none{}, nil
		}
		if err := o.reconfigure(o.quorum.raft.AddVoter(s.ID, s.Address, 0, enqueueTimeout)); err != nil {
			return nil, err
		}
		o.logger.Info("a broker has become a voter", "broker", nodeOf(s.ID))
		return &none{}, nil
	},
}

// Unregister makes the cluster forget a broker that has stopped, and takes away its vote.
func (c *Cluster) Unregister(ctx context.Context, id int32) error {
	_, err := unregistering.ask(ctx, c, &id)
	return err
}

var unregistering = &operation[int32, none]{
	method: "unregister",
	run: func(o *office, id *int32) (*none, error) {
		if b := o.image().Broker(*id); *id == o.self.ID || b != nil && (!b.Fenced || b.Starting) {
			return nil, errcode.New(errcode.InvalidRequest, "broker %d is running; stop it first", *id)
		}
		records, refused := o.controller.Unregister(o.image(), *id)
		// A controller that died half-way through a registration may have left a server with no broker.
		if refused != nil && errcode.Of(refused) != errcode.BrokerIDNotRegistered {
			return nil, refused
		}
		if err := o.unseat(*id, ""); err != nil || refused != nil {
			return nil, cmp.Or(err, refused)
		}
		return &none{}, o.commitAll(records)
	},
}
