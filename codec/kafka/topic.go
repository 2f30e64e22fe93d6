package kafka

import (
	"bytes"
	"fmt"
)

const (
	// MaxPartitions is the most partitions, and the most topics, that one list in
	// a request may hold. It is far above what one broker leads, and keeps a
	// decoded list to about 5 MiB.
	MaxPartitions = 1 << 16
	// maxTopicNameBytes is just above the 249 of a legal name. Each partition
	// refers to its topic's name, so a long one would multiply the caller's work.
	maxTopicNameBytes = 255
	// topicIDVersion is where Produce and Fetch both change from names to ids.
	topicIDVersion = 13
)

var (
	errTooMany  = fmt.Errorf("it names more than %d topics or partitions", MaxPartitions)
	errLongName = fmt.Errorf("a topic name is longer than %d bytes", maxTopicNameBytes)
)

// Topic identifies a topic: by Name below version 13 of Produce and Fetch, and
// by ID from then on. Decoding leaves the other field zero; encoding ignores it.
type Topic struct {
	Name []byte
	ID   [16]byte
}

// topicList walks the nested arrays of a request as a flat list of partitions.
type topicList struct {
	topic          Topic
	topicsLeft     int
	partitionsLeft int // in topic
	partitionCount int // in all topics so far
	inTopic        bool
}

func (d *decoder) topicList() topicList {
	count := d.arrayLength()
	if count > MaxPartitions {
		d.fail(errTooMany)
	}
	return topicList{topicsLeft: count}
}

// nextPartition moves d to the fields of the list's next partition, if there is one.
func (d *decoder) nextPartition(l *topicList) bool {
	for l.partitionsLeft == 0 && d.err == nil {
		if l.inTopic {
			d.skipTags()
		}
		if l.topicsLeft == 0 {
			return false
		}
		l.topicsLeft--
		l.inTopic = true
		d.topic(&l.topic)
		l.partitionsLeft = d.arrayLength()
		if l.partitionCount += l.partitionsLeft; l.partitionCount > MaxPartitions {
			d.fail(errTooMany)
		}
	}
	l.partitionsLeft--
	return d.err == nil
}

func (d *decoder) topic(t *Topic) {
	if d.version >= topicIDVersion {
		copy(t.ID[:], d.take(len(t.ID)))
	} else if t.Name = d.string(); len(t.Name) > maxTopicNameBytes {
		d.fail(errLongName)
	}
}

// topicList writes count partitions as nested arrays, with one topic entry for
// each run of neighbours that share a topic.
func (e *encoder) topicList(count int, topicOf func(i int) *Topic, writePartition func(i int)) {
	runEnd := func(start int) int {
		end := start + 1
		for end < count && e.sameTopic(topicOf(start), topicOf(end)) {
			end++
		}
		return end
	}
	runs := 0
	for i := 0; i < count; i = runEnd(i) {
		runs++
	}
	e.length(runs)
	for i := 0; i < count; {
		end := runEnd(i)
		e.topic(topicOf(i))
		e.length(end - i)
		for ; i < end; i++ {
			writePartition(i)
		}
		e.noTags()
	}
}

func (e *encoder) sameTopic(a, b *Topic) bool {
	if e.version >= topicIDVersion {
		return a.ID == b.ID
	}
	return bytes.Equal(a.Name, b.Name)
}

func (e *encoder) topic(t *Topic) {
	if e.version >= topicIDVersion {
		e.out = append(e.out, t.ID[:]...)
		return
	}
	e.stringLength(len(t.Name))
	e.out = append(e.out, t.Name...)
}

// recycle empties a decoded list for reuse, and lets go of the frame that it aliased.
func recycle[T any](list []T) []T {
	clear(list)
	return list[:0]
}
