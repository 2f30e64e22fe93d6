//go:build conformance

package conformance

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var framingScenarios = []scenario{
	{name: "ApiVersions in each version", run: func(s session) {
		for range s.versions(kmsg.ApiVersions) {
			s.do(apiVersions("conformance", "1.0"))
			s.do(apiVersions("not a name", "1.0"))
			s.do(apiVersions("conformance", ""))
		}
		for _, clusterID := range []*string{nil, &s.cluster.id, new("another")} {
			for _, nodeID := range []int32{-1, s.cluster.home(), 77} {
				s.at(5).do(with(apiVersions("conformance", "1.0"), func(r *kmsg.ApiVersionsRequest) { r.ClusterID, r.NodeID = clusterID, nodeID }))
			}
		}
	}},
	{name: "too new an ApiVersions is answered in version 0", run: func(s session) {
		frame := frameOf(apiVersions("conformance", "1.0"), 3)
		binary.BigEndian.PutUint16(frame[6:], 999)
		s.sendBytes("version 999", frame, &kmsg.ApiVersionsResponse{})
		s.do(metadata())
	}},
	{name: "answers keep the order of requests", run: func(s session) {
		t := s.topic("t", 1)
		parked := with(t.fetch(0, 0), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, 200 })
		var sent []pending
		for _, request := range []kmsg.Request{parked, t.produce(0, s.plain("a")), t.listOffsets(0, latest), t.produce(0, s.plain("b")), t.fetch(0, 0)} {
			sent = append(sent, s.send(request))
		}
		for _, p := range sent {
			p.receive()
		}
	}},
	{name: "Metadata v0 pipelined behind ApiVersions v0", run: func(s session) {
		t := s.topic("t", 1)
		first, second := s.at(0).send(apiVersions("", "")), s.at(0).send(metadata(t.name))
		first.receive()
		second.receive()
	}},
	{name: "headers with a null client id or tagged fields", run: func(s session) {
		request := metadata()
		for _, request.Version = range []int16{4, 12} {
			s.sendBytes("null client id", new(kmsg.RequestFormatter).AppendRequest(nil, request, rawCorrelationID), request.ResponseKind())
		}
		frame := frameOf(request, 12)
		tagsAt := len(frame) - len(request.AppendTo(nil)) - 1
		s.sendBytes("a tag in the header", resized(slices.Concat(frame[:tagsAt], []byte{1, 77, 2, 'h', 'i'}, frame[tagsAt+1:])), request.ResponseKind())
		request.UnknownTags.Set(77, []byte("hi"))
		s.at(12).do(request)
	}},
	{name: "requests that cannot be parsed close the connection", run: func(s session) {
		request := metadata(s.name("t"))
		frame := frameOf(request, 4)
		s.sendBytes("a negative length", []byte{0xff, 0xff, 0xff, 0xfe}, request.ResponseKind())
		s.sendBytes("a length above socket.request.max.bytes", []byte{0x7f, 0, 0, 0}, request.ResponseKind())
		s.sendBytes("an empty frame", []byte{0, 0, 0, 0}, request.ResponseKind())
		s.sendBytes("half a header", resized(frame[:9]), request.ResponseKind())
		s.sendBytes("an unknown key", slices.Concat(frame[:4], []byte{0x7f, 0}, frame[6:]), request.ResponseKind())
		s.sendBytes("bytes after the body", resized(append(frame, 1, 2, 3)), request.ResponseKind())
		for _, key := range slices.Sorted(maps.Keys(s.ranges)) {
			empty := key.Request()
			if frame := frameOf(empty, s.ranges[key].max); key != kmsg.ApiVersions {
				s.sendBytes(key.Name()+" cut short", resized(frame[:len(frame)-1]), empty.ResponseKind())
			}
		}
	}},
	{name: "versions out of range close the connection", run: func(s session) {
		for _, key := range slices.Sorted(maps.Keys(s.ranges)) {
			if key == kmsg.ApiVersions {
				continue
			}
			s.at(99).send(key.Request()).receive()
			// Produce is advertised from 0 for the sake of librdkafka, and served from 3.
			for version := range s.ranges[key].min {
				s.at(version).send(key.Request()).receive()
			}
		}
	}},
}

const rawCorrelationID = 1 << 20

func apiVersions(software, release string) *kmsg.ApiVersionsRequest {
	return with(kmsg.NewPtrApiVersionsRequest(), func(r *kmsg.ApiVersionsRequest) { r.ClientSoftwareName, r.ClientSoftwareVersion = software, release })
}

func frameOf(request kmsg.Request, version int16) []byte {
	request.SetVersion(version)
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(defaultClientID)).AppendRequest(nil, request, rawCorrelationID)
}

// resized returns a frame whose length field is true.
func resized(frame []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame)-4)), frame[4:]...)
}

// sendBytes compares the answer to a frame that kmsg would not write.
func (s session) sendBytes(what string, frame []byte, response kmsg.Response) {
	c := s.connect(s.cluster.home())
	c.write(frame)
	canonical, err := c.receive(rawCorrelationID, response)
	if err != nil && !c.closed {
		s.fail("%s: %w", what, err)
	}
	s.emit(step{
		name: kmsg.NameForKey(response.Key()), expected: s.expected, request: &node{value: what},
		answer: s.maskOutcome(outcome{response, c.closed, canonical}, false),
	})
}
