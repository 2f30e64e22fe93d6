package kafka

import (
	"encoding/binary"
	"slices"
)

const (
	leaderBytes  = 4 + 4 + 1
	endpointsTag = 0
)

// Leader tells a client that asked the wrong broker where a partition is led, which saves it a Metadata request.
type Leader struct {
	ID, Epoch int32
}

// Endpoint is the address of a Leader.
type Endpoint struct {
	ID   int32
	Host string
	Port int32
	Rack string // empty for none
}

// leader writes one tagged field.
func (e *encoder) leader(tag byte, l Leader) {
	e.out = append(e.out, tag, leaderBytes)
	e.int32(l.ID)
	e.int32(l.Epoch)
	e.noTags()
}

// endpoints writes the tagged fields that end a response.
func (e *encoder) endpoints(all []Endpoint, sinceVersion int16) {
	if len(all) == 0 || e.version < sinceVersion {
		e.noTags()
		return
	}
	e.out = append(e.out, 1, endpointsTag)
	fieldAt := len(e.out)
	e.length(len(all))
	for i := range all {
		endpoint := &all[i]
		e.int32(endpoint.ID)
		e.message(&endpoint.Host)
		e.int32(endpoint.Port)
		if endpoint.Rack == "" {
			e.message(nil)
		} else {
			e.message(&endpoint.Rack)
		}
		e.noTags()
	}
	var size [binary.MaxVarintLen64]byte
	e.out = slices.Insert(e.out, fieldAt, binary.AppendUvarint(size[:0], uint64(len(e.out)-fieldAt))...)
}
