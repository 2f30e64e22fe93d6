package conformance

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// omission is a set of APIs that Kafka advertises and Penstock does not.
type omission struct {
	reason string
	keys   []kmsg.Key
}

var omissions = []omission{
	{"There are no delegation tokens.", []kmsg.Key{
		kmsg.CreateDelegationToken, kmsg.RenewDelegationToken, kmsg.ExpireDelegationToken, kmsg.DescribeDelegationToken,
	}},
	{"A broker has one data directory.", []kmsg.Key{kmsg.AlterReplicaLogDirs}},
	{"The voters are those of `--peers`, and feature levels are fixed.", []kmsg.Key{
		kmsg.AddRaftVoter, kmsg.RemoveRaftVoter, kmsg.UnregisterController, kmsg.UpdateFeatures,
	}},
	{"There are no share groups (KIP-932).", []kmsg.Key{
		kmsg.ShareGroupHeartbeat, kmsg.ShareGroupDescribe, kmsg.ShareFetch, kmsg.ShareAcknowledge,
		kmsg.InitializeShareGroupState, kmsg.ReadShareGroupState, kmsg.WriteShareGroupState, kmsg.DeleteShareGroupState, kmsg.ReadShareGroupStateSummary,
		kmsg.DescribeShareGroupOffsets, kmsg.AlterShareGroupOffsets, kmsg.DeleteShareGroupOffsets,
	}},
	{"There are no Streams groups (KIP-1071). Kafka Streams uses classic groups unless told otherwise.", []kmsg.Key{
		kmsg.StreamsGroupHeartbeat, kmsg.StreamsGroupDescribe, kmsg.StreamsGroupTopologyDescriptionUpdate,
	}},
}

// rangeProblems holds the advertised versions to Kafka's, but for the omissions.
func rangeProblems(penstock, kafka map[kmsg.Key]versionRange, omissions []omission) (problems []string) {
	last := kmsg.Key(kmsg.MaxKey)
	for key := range kafka {
		last = max(last, key)
	}
	for key := range last + 1 {
		ours, served := penstock[key]
		theirs, known := kafka[key]
		omitted := slices.ContainsFunc(omissions, func(o omission) bool { return slices.Contains(o.keys, key) })
		name := fmt.Sprintf("%s (%d)", key.Name(), key)
		switch {
		case omitted && (served || !known):
			problems = append(problems, name+" is listed as left out, and is no difference")
		case served && !known:
			problems = append(problems, name+" is advertised, and not by Kafka")
		case !served && known && !omitted:
			problems = append(problems, name+" is not advertised, and no reason is listed")
		case served && ours != theirs:
			problems = append(problems, fmt.Sprintf("%s is advertised in versions %s, and by Kafka in %s", name, ours, theirs))
		}
	}
	return problems
}
