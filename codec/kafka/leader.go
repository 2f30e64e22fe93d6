package kafka

import "encoding/binary"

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
	field := encoder{flexible: true}
	field.length(len(all))
	for _, endpoint := range all {
		field.int32(endpoint.ID)
		field.message(&endpoint.Host)
		field.int32(endpoint.Port)
		if endpoint.Rack == "" {
			field.message(nil)
		} else {
			field.message(&endpoint.Rack)
		}
		field.noTags()
	}
	e.out = append(binary.AppendUvarint(append(e.out, 1, endpointsTag), uint64(len(field.out))), field.out...)
}
