package group

import (
	"cmp"
	"maps"
	"slices"
	"unicode/utf16"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// noTimestamp marks a time that is not set.
const noTimestamp int64 = -1

// These can be owed to every partition of a large request, so they are made once.
var (
	errUnknownPartition = errcode.New(errcode.UnknownTopicOrPartition, "the topic or partition does not exist")
	errUnknownTopicID   = errcode.New(errcode.UnknownTopicID, "no topic has this id")
	errMetadataTooLarge = errcode.New(errcode.OffsetMetadataTooLarge, "the metadata is longer than offset.metadata.max.bytes")
)

// storedOffset is a committed offset.
type storedOffset struct {
	topicID      [16]byte
	offset       int64
	leaderEpoch  int32
	metadata     string
	commitMillis int64
	expireMillis int64 // noTimestamp unless the client chose the retention
}

// commit answers with one error or nil for each offset. Those that pass their
// checks are stored together or not at all.
func (m *machine) commit(to ticket, request *CommitRequest) {
	errs := make([]error, len(request.Offsets))
	topicIDs := make([][16]byte, len(errs))
	for i := range request.Offsets {
		topicIDs[i], errs[i] = m.resolveTopic(&request.Offsets[i])
	}
	finish := func(err error) {
		for i := range errs {
			errs[i] = cmp.Or(errs[i], err)
		}
		m.answer(to, errs, err)
	}
	if !slices.Contains(errs, nil) {
		finish(nil)
		return
	}
	if err := m.admitCommitter(request, errs); err != nil {
		finish(err)
		return
	}
	var records []record
	for i := range request.Offsets {
		offset := &request.Offsets[i]
		if errs[i] == nil && m.metadataTooLarge(offset.Metadata) {
			errs[i] = errMetadataTooLarge
		}
		if errs[i] == nil {
			records = append(records, m.offsetRecord(request, offset, topicIDs[i]))
		}
	}
	if err := m.admit(request.Group, m.commitGrowthBytes(request, errs)); err != nil || len(records) == 0 {
		finish(err)
		return
	}
	m.storeAndApplyWithin(request.Transaction, records, finish)
}

func (m *machine) resolveTopic(offset *Offset) ([16]byte, error) {
	id, partitionCount := m.topics(offset.Topic)
	switch {
	case offset.TopicID != [16]byte{} && offset.TopicID != id:
		return id, errUnknownTopicID
	case offset.Partition < 0 || offset.Partition >= partitionCount:
		return id, errUnknownPartition
	}
	return id, nil
}

func (m *machine) admitCommitter(request *CommitRequest, errs []error) error {
	if g := m.groups.get(request.Group); g != nil {
		if request.Transaction != nil && request.Generation < 0 && request.Identity == (Identity{}) {
			return nil // a producer that was not told about the group's members
		}
		if g.consumer != nil {
			return g.consumer.admitCommitter(request, errs)
		}
		return g.classic.admitCommitter(request)
	}
	if request.Generation >= 0 {
		return groupNotFound(request.Group)
	}
	return checkStorable("group id", request.Group)
}

// metadataTooLarge counts UTF-16 units, as Kafka does despite the setting's name.
func (m *machine) metadataTooLarge(metadata string) bool {
	units := 0
	for _, r := range metadata {
		units += utf16.RuneLen(r)
	}
	return units > m.settings.OffsetMetadataMaxBytes || len(metadata) > maxStringBytes
}

func (m *machine) offsetRecord(request *CommitRequest, offset *Offset, topicID [16]byte) record {
	stored := storedOffset{
		topicID: topicID, offset: offset.Offset, leaderEpoch: offset.LeaderEpoch, metadata: offset.Metadata,
		commitMillis: m.now.UnixMilli(), expireMillis: noTimestamp,
	}
	if request.RetentionMillis != nil {
		stored.expireMillis = stored.commitMillis + *request.RetentionMillis
		stored.leaderEpoch = NoLeaderEpoch // the format with an expiry has no room for it
	}
	return &offsetRecord{group: request.Group, partition: offset.TopicPartition, stored: stored}
}

// commitGrowthBytes is the most that the offsets without an error can add.
func (m *machine) commitGrowthBytes(request *CommitRequest, errs []error) int {
	growth := 0
	g := m.groups.get(request.Group)
	if g == nil {
		g, growth = &group{}, groupBytes(request.Group)
	}
	for i, offset := range request.Offsets {
		if errs[i] != nil {
			continue
		}
		// One transaction at a time may replace an offset without asking for room,
		// so that established groups carry on at the ceiling.
		switch old, exists := g.offsets.entries[offset.TopicPartition]; {
		case exists && (request.Transaction == nil || !g.hasPending(offset.TopicPartition)):
			growth += max(0, len(offset.Metadata)-len(old.metadata))
		case request.Transaction != nil:
			growth += pendingOffsetBytes(offset.Topic, offset.Metadata)
		default:
			growth += offsetBytes(offset.Topic, offset.Metadata)
		}
	}
	return growth
}

// fetchOffsets returns an offset for each partition asked, in order, or else
// all that the group has, sorted.
func (m *machine) fetchOffsets(request *FetchRequest) ([]Offset, error) {
	g := cmp.Or(m.groups.get(request.Group), &group{})
	if g.consumer != nil && request.Member != nil {
		if err := g.consumer.admitFetcher(request.Member); err != nil {
			return nil, err
		}
	}
	stored := g.offsets.entries
	partitions := request.Partitions
	if request.All {
		partitions = slices.SortedFunc(maps.Keys(stored), compareTopicPartitions)
	}
	offsets := make([]Offset, 0, len(partitions))
	for _, partition := range partitions {
		s, exists := stored[partition]
		exists = exists && !m.outlivedTopic(partition.Topic, &s)
		found := Offset{TopicPartition: partition, TopicID: s.topicID, Offset: NoOffset, LeaderEpoch: NoLeaderEpoch}
		switch {
		case request.All && !exists:
			continue
		case request.RequireStable && g.hasPending(partition):
			found.Err = errUnstableOffset
		case exists:
			found.Offset, found.LeaderEpoch, found.Metadata = s.offset, s.leaderEpoch, s.metadata
		}
		offsets = append(offsets, found)
	}
	if !request.All && mostlyRepeats(offsets) {
		return nil, errcode.New(errcode.InvalidRequest, "the request names the same partitions too many times")
	}
	return offsets, nil
}

// mostlyRepeats reports whether repeated partitions make up most of an answer's
// metadata. Each four bytes of such a request could draw four thousand.
func mostlyRepeats(offsets []Offset) bool {
	seen := map[TopicPartition]bool{}
	balanceBytes := 0
	for _, offset := range offsets {
		switch {
		case offset.Metadata == "":
		case seen[offset.TopicPartition]:
			balanceBytes -= len(offset.Metadata)
		default:
			seen[offset.TopicPartition] = true
			balanceBytes += len(offset.Metadata)
		}
	}
	return balanceBytes < 0
}

func compareTopicPartitions(a, b TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}
