package kafka

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRequestHeaderMatchesKmsg(t *testing.T) {
	forVersions(FetchMinVersion, FetchMaxVersion, 10, func(r random) {
		twin, clientID := r.fetchRequest(), r.nullableText()
		want := RequestHeader{kmsg.Fetch.Int16(), r.version, r.int32(), nullableBytes(clientID)}
		formatter := kmsg.NewRequestFormatter()
		if clientID != nil {
			formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(*clientID))
		}
		frame := formatter.AppendRequest(nil, twin, want.CorrelationID)[lengthPrefixBytes:]
		var got RequestHeader
		for size := range 10 + len(want.ClientID) {
			if _, err := got.Decode(frame[:size]); err == nil {
				t.Fatalf("the first %d bytes decode", size)
			}
		}
		body, err := got.Decode(frame)
		if err == nil && r.version >= FetchFlexibleVersion {
			body, err = SkipTaggedFields(body)
		}
		if err != nil || !reflect.DeepEqual(got, want) || !bytes.Equal(body, twin.AppendTo(nil)) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	})
}

func TestSkipTaggedFields(t *testing.T) {
	if rest, err := SkipTaggedFields([]byte("\x02\x00\x01a\x81\x01\x00body")); err != nil || string(rest) != "body" {
		t.Errorf("got %q, %v", rest, err)
	}
	for _, bad := range []string{"", "\x01", "\x01\x00\x02a", "\xff\xff\xff\xff\x07", "\xff\xff\xff\xff\x0f", "\x80\x80\x80\x80\x80\x00"} {
		if _, err := SkipTaggedFields([]byte(bad)); err == nil {
			t.Errorf("%q decodes", bad)
		}
	}
}

func FuzzRequestHeader(f *testing.F) {
	f.Add([]byte("\x00\x01\x00\x0c\x00\x00\x00\x07\x00\x02id\x01\x05\x01xbody"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		var h RequestHeader
		rest, err := h.Decode(frame)
		if err != nil {
			return
		}
		if !bytes.Equal(frame[10:], append(h.ClientID, rest...)) {
			t.Fatalf("client id %q and rest %q do not make up the frame", h.ClientID, rest)
		}
		if body, err := SkipTaggedFields(rest); err == nil && (len(body) == len(rest) || !bytes.HasSuffix(rest, body)) {
			t.Fatalf("%q does not follow tagged fields in %q", body, rest)
		}
	})
}
