package cluster

import (
	"cmp"
	"slices"
)

// apply changes a draft as r says. The outcome depends only on the draft and
// on r, except for Settings and each Topic.Config, which are derived and never stored.
func (im *Image) apply(r record) {
	switch {
	case r.BrokerStarted != nil:
		im.startBroker(r.BrokerStarted)
	case r.BrokerChanged != nil:
		if b := im.brokerOf(r.BrokerChanged); b != nil {
			im.putBroker(r.BrokerChanged.givenTo(*b))
		}
	case r.BrokerRemoved != nil:
		if b := im.brokerOf(r.BrokerRemoved); b != nil {
			im.Brokers = im.brokersWithout(b.ID)
			im.replaceBrokerSettings(b.ID, nil)
		}
	case r.LastBrokerEpoch != nil:
		im.lastBrokerEpoch = max(im.lastBrokerEpoch, *r.LastBrokerEpoch)
	case r.TopicCreated != nil:
		if t := r.TopicCreated; im.Topic(t.Name) == nil {
			im.put(&Topic{
				Name: t.Name, ID: t.ID, Overrides: t.Overrides,
				Config: im.Settings.Topic(t.Overrides), Partitions: t.Partitions.expand(),
			})
		}
	case r.TopicDeleted != nil:
		im.remove(*r.TopicDeleted)
	case r.PartitionsAdded != nil:
		im.addPartitions(r.PartitionsAdded)
	case r.PartitionsChanged != nil:
		im.changePartitions(r.PartitionsChanged)
	case r.SettingsReplaced != nil:
		im.replaceSettings(r.SettingsReplaced)
	case r.ProducerIDsReserved != nil:
		im.nextProducerID = max(im.nextProducerID, *r.ProducerIDsReserved)
	case r.UserReplaced != nil:
		im.replaceUser(r.UserReplaced)
	case r.ACLsChanged != nil:
		im.ACLs = im.ACLs.With(r.ACLsChanged.Added, r.ACLsChanged.Removed)
	case r.QuotasReplaced != nil:
		im.Quotas = im.Quotas.With(r.QuotasReplaced)
	}
}

// startBroker registers a broker. The first to register names the cluster, and
// one that comes from another cluster changes nothing.
func (im *Image) startBroker(r *brokerRecord) {
	im.ClusterID = cmp.Or(im.ClusterID, r.ClusterID)
	if r.ClusterID != im.ClusterID || r.Epoch <= im.lastBrokerEpoch {
		return
	}
	im.lastBrokerEpoch = r.Epoch
	im.putBroker(r.broker())

	// The broker may have lost an unsynced tail. A new epoch lets consumers see where the log diverged.
	ledByIt := func(p Partition) bool { return p.Leader == r.ID }
	for _, t := range slices.Collect(im.Topics()) {
		if !slices.ContainsFunc(t.Partitions, ledByIt) {
			continue
		}
		next := *t
		next.Partitions = slices.Clone(t.Partitions)
		for i := range next.Partitions {
			if p := &next.Partitions[i]; p.Leader == r.ID {
				p.LeaderEpoch++
				p.PartitionEpoch++
			}
		}
		im.file(&next)
	}
}

// brokerOf returns the broker that r is about, or nil if it has registered again or gone since.
func (im *Image) brokerOf(r *brokerChangeRecord) *Broker {
	if b := im.Broker(r.ID); b != nil && b.Epoch == r.Epoch {
		return b
	}
	return nil
}

func (im *Image) brokersWithout(id int32) []Broker {
	return slices.DeleteFunc(slices.Clone(im.Brokers), func(b Broker) bool { return b.ID == id })
}

func (im *Image) putBroker(b Broker) {
	im.Brokers = append(im.brokersWithout(b.ID), b)
	slices.SortFunc(im.Brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
}

func (im *Image) changePartitions(r *changeRecord) {
	t := im.TopicByID(r.Topic)
	if t == nil {
		return
	}
	next := *t
	next.Partitions = slices.Clone(t.Partitions)
	for _, change := range r.Changes {
		for _, i := range change.Partitions {
			if !t.has(i) || change.PartitionEpoch <= t.Partitions[i].PartitionEpoch {
				continue
			}
			if was := t.Partitions[i].Replicas; !slices.Equal(was, change.Replicas) {
				im.count(was, -1)
				im.count(change.Replicas, 1)
			}
			next.Partitions[i] = Partition(change.partitionState)
		}
	}
	im.file(&next)
}

// records returns the records that build im from nothing, in a fixed order.
// Brokers come first, so that starting them raises no leader epoch.
func (im *Image) records() []record {
	var records []record
	for _, b := range slices.SortedFunc(slices.Values(im.Brokers), func(a, b Broker) int { return cmp.Compare(a.Epoch, b.Epoch) }) {
		records = append(records, brokerStarted(im.ClusterID, b))
	}
	records = append(records, record{LastBrokerEpoch: &im.lastBrokerEpoch})
	records = append(records, im.settingsRecords()...)
	for _, t := range im.SortedTopics() {
		records = append(records, topicCreated(t))
	}
	for _, u := range im.SortedUsers() {
		records = append(records, record{UserReplaced: u})
	}
	if acls := im.ACLs.List(); len(acls) > 0 {
		records = append(records, record{ACLsChanged: &aclsRecord{Added: acls}})
	}
	if im.Quotas != nil {
		records = append(records, record{QuotasReplaced: slices.Collect(im.Quotas.All())})
	}
	return append(records, record{ProducerIDsReserved: &im.nextProducerID})
}
