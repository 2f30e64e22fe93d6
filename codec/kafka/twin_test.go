package kafka

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// random makes the parts of messages for one version.
type random struct {
	*rand.Rand
	version int16
}

func forVersions(minVersion, maxVersion int16, rounds int, test func(random)) {
	for version := minVersion; version <= maxVersion; version++ {
		r := random{rand.New(rand.NewPCG(1, uint64(version))), version}
		for range rounds {
			test(r)
		}
	}
}

func (r random) int16() int16 { return int16(r.Uint32()) }
func (r random) int32() int32 { return int32(r.Uint32()) }
func (r random) int64() int64 { return int64(r.Uint64()) }

// text has lengths on both sides of where a varint takes a second byte.
func (r random) text() string {
	return strings.Repeat(string(rune('a'+r.IntN(26))), []int{0, 1, 9, 126, 127, 249}[r.IntN(6)])
}

func (r random) nullableText() *string {
	if r.IntN(3) == 0 {
		return nil
	}
	return new(r.text())
}

func (r random) endpoint() (e Endpoint, rack *string) {
	if e = (Endpoint{r.int32(), r.text(), r.int32(), r.text()}); e.Rack != "" {
		rack = &e.Rack
	}
	return e, rack
}

func (r random) count() int {
	if r.IntN(60) == 0 {
		return 130
	}
	return r.IntN(4)
}

func (r random) tags() (tags kmsg.Tags) {
	for range r.IntN(3) {
		tags.Set(10+r.Uint32N(300), []byte(r.text()))
	}
	return tags
}

// topic returns the nth topic of a message, which differs from its neighbours.
func (r random) topic(n int) (name string, id [16]byte) {
	binary.BigEndian.PutUint64(id[:], r.Uint64())
	id[15] = byte(n)
	return r.text() + string(rune('0'+n%10)), id
}

func decodedTopic(version int16, name string, id [16]byte) Topic {
	if version >= 13 {
		return Topic{ID: id}
	}
	return Topic{Name: []byte(name)}
}

func nullableBytes(s *string) []byte {
	if s == nil {
		return nil
	}
	return []byte(*s)
}

const (
	earlier       = "an earlier frame"
	correlationID = 0x01020304
)

// frameOf is what AppendFrame should make of earlier.
func frameOf(response kmsg.Response) []byte {
	frame := binary.BigEndian.AppendUint32(nil, correlationID)
	if response.IsFlexible() {
		frame = append(frame, 0)
	}
	frame = response.AppendTo(frame)
	return append(binary.BigEndian.AppendUint32([]byte(earlier), uint32(len(frame))), frame...)
}

type request interface {
	Decode(body []byte, version int16) error
}

func wantEveryCutRefused(t *testing.T, into request, body []byte, version int16) {
	t.Helper()
	for size := range min(len(body), 400) {
		if into.Decode(body[:size], version) == nil {
			t.Fatalf("version %d: the first %d of %d bytes decode", version, size, len(body))
		}
	}
}
