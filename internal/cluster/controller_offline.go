package cluster

import (
	"math"

	"github.com/penstock-broker/penstock/internal/config"
)

// This file lets a Controller run without raft, as it does in the simulator.

// NewImage returns the metadata of a cluster that no broker has joined.
func NewImage(settings *config.Broker) *Image { return &Image{Settings: settings} }

// With returns the image that committing the records makes of im.
func (im *Image) With(records ...Record) *Image {
	next := im.draft()
	for _, r := range records {
		next.apply(r)
	}
	return next
}

// Restored returns what a broker with the given settings would read from a snapshot of im.
func (im *Image) Restored(settings *config.Broker) (*Image, error) {
	sealed, _, err := encodeRecords(im.records(), math.MaxInt)
	if err != nil {
		return nil, err
	}
	records, err := decodeRecords(sealed)
	return NewImage(settings).With(records...), err
}

// Creation returns the records that create a topic.
func (im *Image) Creation(topic NewTopic, id TopicID) ([]Record, error) {
	result := planCreation(im, []NewTopic{topic}, func() TopicID { return id })[0]
	if result.Err != nil {
		return nil, result.Err
	}
	return []record{topicCreated(result.Topic)}, nil
}

// Alteration returns the records that change the settings of a resource.
func (im *Image) Alteration(a Alteration) ([]Record, error) {
	d := planAlterations(im, []Alteration{a})[0]
	if d.record == nil {
		return nil, d.err
	}
	return []record{*d.record}, nil
}
