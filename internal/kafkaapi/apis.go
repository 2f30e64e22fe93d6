package kafkaapi

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/admission"
)

// The caps on a control request's frame. kmsg can allocate 32 times as much.
const (
	// smallRequestBytes is for requests without lists. It has room for a few
	// strings of the greatest length.
	smallRequestBytes = 128 << 10
	// largeRequestBytes is for those that list topics, partitions or members.
	largeRequestBytes = admission.MaxRequestBytes
)

// api is a request type that the broker serves.
type api struct {
	key                    kmsg.Key
	minVersion, maxVersion int16
	// maxBytes caps the frame, below socket.request.max.bytes; 0 leaves it at that.
	maxBytes int
	// handle is nil for the requests that run on the reactor.
	handle func(*Server, *caller, kmsg.Request) kmsg.Response

	parks, wide, changes bool
}

// control defines a control request by its handler.
func control[Request kmsg.Request, Response kmsg.Response](minVersion, maxVersion int16, maxBytes int, handle func(*Server, *caller, Request) Response) api {
	var none Request
	return api{
		key: kmsg.Key(none.Key()), minVersion: minVersion, maxVersion: maxVersion, maxBytes: maxBytes,
		handle: func(s *Server, from *caller, request kmsg.Request) kmsg.Response {
			return handle(s, from, request.(Request)) //nolint:errcheck // the request was made for this key
		},
	}
}

// parking marks a request that may wait for other clients. It gives back its
// share of the decoding budget first, so what it keeps must be bounded elsewhere.
func (a api) parking() api {
	a.parks = true
	return a
}

// widening marks a request whose answer can be far larger than itself. Only a
// few of those are built at a time.
func (a api) widening() api {
	a.wide = true
	return a
}

// changing is widening for a request that waits for the controller. Those take
// turns among themselves, so that a lost quorum cannot hold up Metadata.
func (a api) changing() api {
	a.changes = true
	return a
}

var dataAPIs = []api{
	// Versions below 3 are advertised but refused, as in Kafka: older librdkafka
	// compresses only if it sees version 0.
	{key: kmsg.Produce, minVersion: 0, maxVersion: kafka.ProduceMaxVersion},
	{key: kmsg.Fetch, minVersion: kafka.FetchMinVersion, maxVersion: kafka.FetchMaxVersion, maxBytes: largeRequestBytes},
	control(1, 11, largeRequestBytes, (*Server).listOffsets),
	control(2, 4, largeRequestBytes, (*Server).offsetForLeaderEpoch),
	control(0, 5, smallRequestBytes, (*Server).initProducerID),
	control(0, 5, smallRequestBytes, (*Server).apiVersions),
}

func indexAPIs() []*api {
	byKey := make([]*api, kmsg.MaxKey+1)
	changes := admission.NewGate()
	for _, served := range slices.Concat(dataAPIs, adminAPIs, clusterAPIs, groupAPIs, transactionAPIs, securityAPIs) {
		if handle := served.handle; served.changes {
			served.handle = func(s *Server, from *caller, request kmsg.Request) kmsg.Response {
				defer changes.Widen()()
				return handle(s, from, request)
			}
		}
		byKey[served.key] = &served
	}
	return byKey
}

func (s *Server) apiFor(key int16) *api {
	if key < 0 || int(key) >= len(s.apis) {
		return nil
	}
	return s.apis[key]
}
