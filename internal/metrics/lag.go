package metrics

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/txn"
)

const (
	maxLagSeries = 500
	// maxLabelBytes is far below the 32 KiB that a group's id may take.
	maxLabelBytes = 200
)

type lagReport struct {
	pairs                      []pairLag
	omitted, unknownPartitions int
}

// pairLag is how far one group is behind on one topic.
type pairLag struct {
	group, topic string
	members      int
	records      int64
}

// lagOf takes the offsets before it asks for the watermarks, so that no commit seems to be ahead.
func lagOf(all []group.Stats, highWatermarks func([]txn.TopicPartition) []int64) (report lagReport) {
	var partitions []txn.TopicPartition
	placeOf := map[group.TopicPartition]int{}
	for _, g := range all {
		for _, committed := range g.Committed {
			if _, listed := placeOf[committed.TopicPartition]; !listed && committed.Offset >= 0 {
				placeOf[committed.TopicPartition] = len(partitions)
				partitions = append(partitions, txn.TopicPartition(committed.TopicPartition))
			}
		}
	}
	if len(partitions) == 0 {
		return report
	}
	ends := highWatermarks(partitions)
	for _, end := range ends {
		if end < 0 {
			report.unknownPartitions++
		}
	}

	for _, g := range all {
		byTopic := map[string]int64{}
		for _, committed := range g.Committed {
			if end := ends[placeOf[committed.TopicPartition]]; end >= 0 && committed.Offset >= 0 {
				byTopic[committed.Topic] += max(end-committed.Offset, 0)
			}
		}
		for topic, records := range byTopic {
			report.pairs = append(report.pairs, pairLag{g.ID, topic, g.Members, records})
		}
	}
	report.keepFurthestBehind()
	return report
}

// keepFurthestBehind puts groups with members first, since abandoned ones fall ever further behind.
func (r *lagReport) keepFurthestBehind() {
	running := func(p pairLag) int64 { return min(int64(p.members), p.records, 1) }
	slices.SortFunc(r.pairs, func(a, b pairLag) int {
		if order := cmp.Or(cmp.Compare(running(b), running(a)), cmp.Compare(b.records, a.records)); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic))
	})
	r.omitted = max(len(r.pairs)-maxLagSeries, 0)
	r.pairs = slices.Clone(r.pairs[:len(r.pairs)-r.omitted])
}

func (r *lagReport) collect(out scrape) {
	listed := map[string]bool{}
	for _, pair := range r.pairs {
		label := labelOf(pair.group)
		out.value(consumerLag, float64(pair.records), label, pair.topic)
		if !listed[label] {
			listed[label] = true
			out.count(consumerMembers, pair.members, label)
		}
	}
	out.count(lagOmitted, r.omitted)
	out.count(lagUnknown, r.unknownPartitions)
}

// labelOf makes a name that a client chose short and printable. No two names get
// the same label, which would fail the whole scrape: a name that is changed
// ends in a hash, and one that could be taken for such a label is changed too.
func labelOf(name string) string {
	const mark = "…"
	unfit := func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }
	if name != "" && len(name) <= maxLabelBytes && !strings.ContainsFunc(name, unfit) && !strings.Contains(name, mark) {
		return name
	}
	start := strings.Map(func(r rune) rune {
		if unfit(r) {
			return '?'
		}
		return r
	}, name[:min(len(name), maxLabelBytes)])
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%s%x", start, mark, hash[:16])
}
