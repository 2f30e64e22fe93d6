package cluster

import (
	"strings"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// UseDefault asks for the broker's default partition count or replication factor.
const UseDefault = -1

const (
	// maxNameBytes leaves room in a file name for a hyphen and five digits.
	maxNameBytes = 249
	// maxPartitionsPerRequest is Kafka's limit.
	maxPartitionsPerRequest = 10_000
	// maxOverrideBytes caps the settings of all topics and groups together, since one topic's
	// can reach 64 KiB. It allows 50,000 topics a dozen usual settings each.
	maxOverrideBytes = 16 << 20
	// kafkaMetadataTopic is the name under which Kafka keeps its own raft log.
	kafkaMetadataTopic = "__cluster_metadata"
)

var errRepeated = errcode.New(errcode.InvalidRequest, "the request names it more than once")

// NewTopic asks for a topic.
type NewTopic struct {
	Name              string
	Partitions        int32
	ReplicationFactor int16
	// Assignments places each partition by hand. Both counts must then be UseDefault.
	Assignments []Assignment
	Configs     map[string]*string

	exempt bool // from the ceilings on all topics together
}

// Assignment gives a partition's replicas, its leader first.
type Assignment struct {
	Partition int32
	Replicas  []int32
}

// CheckTopicName returns INVALID_TOPIC_EXCEPTION for a name that no topic can have.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	switch {
	case name == "" || name == "." || name == "..":
		return errcode.New(errcode.InvalidTopic, "a topic cannot be named %q", name)
	case len(name) > maxNameBytes:
		return errcode.New(errcode.InvalidTopic, "a topic name cannot be longer than %d characters", maxNameBytes)
	case strings.ContainsFunc(name, illegal):
		return errcode.New(errcode.InvalidTopic, "a topic name may hold only ASCII letters, digits, '.', '_' and '-'")
	}
	return nil
}

// planCreation decides which topics to create. Its checks run in Kafka's
// order, so that a topic with several faults gets the same code.
func planCreation(im *Image, topics []NewTopic, newID func() TopicID) []Result {
	refs := refsOf(topics)
	var asked int64
	for i := range topics {
		asked += int64(max(0, topics[i].partitionCount(im.Settings)))
	}
	if asked > maxPartitionsPerRequest {
		return refuseAll(refs, tooManyForOneRequest(asked))
	}
	// Each topic is judged with those before it in place.
	draft := im.draft()
	return eachOnce(refs, func(i int, repeated bool) (*Topic, error) {
		if repeated {
			return nil, errRepeated
		}
		t, err := planTopic(draft, &topics[i])
		if err == nil {
			t.ID = newID()
			draft.put(t)
		}
		return t, err
	})
}

func refsOf(topics []NewTopic) []TopicRef {
	refs := make([]TopicRef, len(topics))
	for i := range topics {
		refs[i] = Named(topics[i].Name)
	}
	return refs
}

func (n *NewTopic) partitionCount(settings *config.Broker) int {
	switch {
	case len(n.Assignments) > 0:
		return len(n.Assignments)
	case n.Partitions == UseDefault:
		return int(settings.NumPartitions)
	}
	return int(n.Partitions)
}

func planTopic(im *Image, n *NewTopic) (*Topic, error) {
	if err := checkNameIsFree(im, n.Name); err != nil {
		return nil, err
	}
	overrides, err := checkConfigs(im.Settings, n.Configs)
	if err != nil {
		return nil, err
	}
	t := &Topic{Name: n.Name, Overrides: overrides, Config: im.Settings.Topic(overrides)}
	if len(n.Assignments) > 0 {
		t.Partitions, err = placeByHand(im, n)
	} else {
		t.Partitions, err = placeEvenly(im, n)
	}
	if err != nil {
		return nil, err
	}
	if n.exempt {
		return t, nil
	}
	if err := im.checkPartitionCeiling(len(t.Partitions)); err != nil {
		return nil, err
	}
	if !im.hasRoomFor(textBytes(overrides)) {
		return nil, errOverrideBytes
	}
	return t, nil
}

func (im *Image) checkPartitionCeiling(more int) error {
	if total, most := im.usage.partitions+more, im.Settings.MaxPartitions; total > most {
		return errcode.New(errcode.PolicyViolation, "the cluster would have %d partitions, and max.partitions is %d", total, most)
	}
	return nil
}

func tooManyForOneRequest(asked int64) error {
	return errcode.New(errcode.PolicyViolation, "one request may create at most %d partitions, not %d", maxPartitionsPerRequest, asked)
}

func checkNameIsFree(im *Image, name string) error {
	if name == kafkaMetadataTopic {
		return errcode.New(errcode.InvalidRequest, "the name %s is reserved", name)
	}
	if err := CheckTopicName(name); err != nil {
		return err
	}
	if im.Topic(name) != nil {
		// Kafka's wording, which scripts and some clients search for.
		return errcode.New(errcode.TopicAlreadyExists, "Topic '%s' already exists.", name)
	}
	if other := im.byFoldedName.get(foldName(name)); other != nil {
		return errcode.New(errcode.InvalidTopic, "%s collides with the topic %s: they differ only in '.' and '_'", name, other.Name)
	}
	return nil
}

func checkConfigs(settings *config.Broker, configs map[string]*string) (map[string]string, error) {
	overrides := make(map[string]string, len(configs))
	for name, value := range configs {
		if value == nil {
			return nil, errcode.New(errcode.InvalidConfig, "the setting %.100q has a null value", name)
		}
		overrides[name] = *value
	}
	return settings.CheckTopic(overrides)
}

func placeEvenly(im *Image, n *NewTopic) ([]Partition, error) {
	count, factor := n.partitionCount(im.Settings), int(n.ReplicationFactor)
	if factor == UseDefault {
		factor = int(im.Settings.ReplicationFactor)
	}
	switch {
	case factor < 1:
		return nil, errcode.New(errcode.InvalidReplicationFactor, "the replication factor must be positive, or -1 for the default")
	case count < 1:
		return nil, errcode.New(errcode.InvalidPartitions, "the number of partitions must be positive, or -1 for the default")
	}
	return placePartitions(im, nil, count, factor)
}

func placeByHand(im *Image, n *NewTopic) ([]Partition, error) {
	if n.Partitions != UseDefault || n.ReplicationFactor != UseDefault {
		return nil, errcode.New(errcode.InvalidRequest, "with assignments, the partition count and replication factor must be -1")
	}
	partitions := make([]Partition, len(n.Assignments))
	for _, a := range n.Assignments {
		if a.Partition < 0 || int(a.Partition) >= len(partitions) || partitions[a.Partition].Replicas != nil {
			return nil, errcode.New(errcode.InvalidReplicaAssignment, "assignments must name each partition from 0 to %d once", len(partitions)-1)
		}
		var err error
		if partitions[a.Partition], err = assignedPartition(im, a.Partition, a.Replicas, len(n.Assignments[0].Replicas)); err != nil {
			return nil, err
		}
	}
	return partitions, nil
}
