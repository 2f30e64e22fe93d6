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
	case r.SettingsReplaced != nil:
		im.replaceSettings(r.SettingsReplaced)
	case r.ProducerIDsReserved != nil:
		im.nextProducerID = max(im.nextProducerID, *r.ProducerIDsReserved)
	}
}

// startBroker registers a broker. The first to register names the cluster, and
// one that comes from another cluster changes nothing.
func (im *Image) startBroker(r *brokerRecord) {
	im.ClusterID = cmp.Or(im.ClusterID, r.ClusterID)
	if r.ClusterID != im.ClusterID {
		return
	}
	brokers := slices.DeleteFunc(slices.Clone(im.Brokers), func(b Broker) bool { return b.ID == r.ID })
	brokers = append(brokers, Broker{ID: r.ID, Host: r.Host, Port: r.Port, Rack: r.Rack, NativeHost: r.NativeHost, NativePort: r.NativePort})
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	im.Brokers = brokers

	// The broker may have lost an unsynced tail. A new epoch lets consumers see where the log diverged.
	ledByIt := func(p Partition) bool { return p.Leader == r.ID }
	for _, t := range slices.Collect(im.Topics()) {
		if !slices.ContainsFunc(t.Partitions, ledByIt) {
			continue
		}
		next := *t
		next.Partitions = slices.Clone(t.Partitions)
		for i, p := range next.Partitions {
			if ledByIt(p) {
				next.Partitions[i].LeaderEpoch++
			}
		}
		im.put(&next)
	}
}

// records returns the records that build im from nothing, in a fixed order.
// Brokers come first, so that starting them raises no leader epoch.
func (im *Image) records() []record {
	var records []record
	for _, b := range im.Brokers {
		records = append(records, brokerStarted(im.ClusterID, b))
	}
	records = append(records, im.settingsRecords()...)
	for _, t := range im.SortedTopics() {
		records = append(records, topicCreated(t))
	}
	return append(records, record{ProducerIDsReserved: &im.nextProducerID})
}
