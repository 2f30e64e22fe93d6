package native

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var messages = []Message{
	&Hello{}, &Welcome{}, &Authenticate{}, &Authenticated{}, &Delay{}, &Empty{}, &Name{}, &Failure{}, new(Handle), &Open{}, &Opened{}, &EpochQuery{}, &EpochEnd{}, &Read{},
	&MetadataQuery{}, &Metadata{}, &Broker{}, &Topic{}, &CreateTopic{}, &DeleteTopic{}, &Configs{}, &Producer{},
	&OffsetQueries{}, &FoundOffsets{}, &Commit{}, &Outcomes{}, &CommittedQuery{}, &Committed{},
	&Membership{}, &Join{}, &Joined{}, &Sync{}, &Synced{}, &Groups{}, &GroupDescription{},
}

func blank(like Message) Message {
	return reflect.New(reflect.TypeOf(like).Elem()).Interface().(Message)
}

// fill sets every field by reflection, so that one which a layout leaves out is noticed.
func fill(r *rand.Rand, v reflect.Value) {
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(int64(r.Uint64()))
	case v.CanUint():
		v.SetUint(r.Uint64())
	case kind == reflect.Bool:
		v.SetBool(r.IntN(2) == 1)
	case kind == reflect.String:
		v.SetString(strings.Repeat(string(rune('a'+r.IntN(26))), r.IntN(4)))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(r, field)
		}
	default:
		if count := r.IntN(3); kind == reflect.Slice && count > 0 {
			v.Set(reflect.MakeSlice(v.Type(), count, count))
		}
		for i := range v.Len() {
			fill(r, v.Index(i))
		}
	}
}

func TestMessagesSurviveTheWireAndOnlyWhole(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, like := range messages {
		for range 20 {
			sent, got := blank(like), blank(like)
			fill(r, reflect.ValueOf(sent).Elem())
			frame, err := AppendFrame([]byte("before"), OpPing, 1, sent)
			frame = frame[len("before"):]
			payload := frame[HeaderBytes:]
			if err != nil || int(DecodeHeader(frame).PayloadBytes) != len(payload) {
				t.Fatalf("%T: header %+v for %d bytes, error %v", sent, DecodeHeader(frame), len(payload), err)
			}
			for cut := range payload {
				if err := Decode(payload[:cut], blank(like)); !errors.Is(err, errCutShort) {
					t.Fatalf("%T cut to %d of %d bytes: %v", sent, cut, len(payload), err)
				}
			}
			if err := Decode(append(slices.Clone(payload), 0), blank(like)); !errors.Is(err, errLeftOver) {
				t.Fatalf("%T with a byte too many: %v", sent, err)
			}
			err = Decode(payload, got)
			clear(payload)
			if err != nil || !reflect.DeepEqual(got, sent) {
				t.Fatalf("sent %+v and got %+v (%v)", sent, got, err)
			}
		}
	}
}

func TestLimitsOfFields(t *testing.T) {
	long := strings.Repeat("é", MaxStringBytes/2+1)
	if frame, err := AppendFrame([]byte("kept"), OpPing, 1, &Name{long}); !errors.Is(err, errLongString) || string(frame) != "kept" {
		t.Errorf("encoding a long string gave %d bytes and %v", len(frame), err)
	}
	if err := Decode(append([]byte{0x80, 0}, long...), &Name{}); !errors.Is(err, errLongString) {
		t.Errorf("decoding a long string gave %v", err)
	}
	if err := Decode([]byte{2, 0, 0, 0, 0, 0}, &MetadataQuery{}); !errors.Is(err, errBool) {
		t.Errorf("a boolean of 2 gave %v", err)
	}
	var claimed Groups
	if err := Decode([]byte{0xff, 0xff, 0xff, 0xff}, &claimed); !errors.Is(err, errCutShort) || cap(claimed.Groups) > 1 {
		t.Errorf("a count without elements gave room for %d and %v", cap(claimed.Groups), err)
	}
	var failure Failure
	if err := Decode(AppendFailure(nil, OpPing, 1, Failure{Message: "x" + long})[HeaderBytes:], &failure); err != nil || failure.Message != "x"+long[:maxMessageBytes-2] {
		t.Errorf("a long message became %d bytes (%v), want it cut between characters", len(failure.Message), err)
	}
}

func packAcks(acks []Ack) []byte {
	var writer AckWriter
	for _, ack := range acks {
		writer.Add(ack)
	}
	return writer.Take()
}

func unpackAcks(frames []byte) (all []Ack, err error) {
	for len(frames) > 0 {
		header := DecodeHeader(frames)
		acks, err := DecodeAcks(header, frames[HeaderBytes:][:header.PayloadBytes])
		if err != nil {
			return nil, err
		}
		for i := range acks.Len() {
			all = append(all, acks.At(i))
		}
		frames = frames[HeaderBytes+header.PayloadBytes:]
	}
	return all, nil
}

func TestAcksShareAFrameWhileIDsAndFormsAllow(t *testing.T) {
	acks := []Ack{{math.MaxUint32, 1, -1}, {0, 2, -1}, {1, 3, 99}, {2, 4, 99}, {7, 5, 99}}
	frames := packAcks(acks)
	if got, err := unpackAcks(frames); err != nil || !slices.Equal(got, acks) || len(frames) != 3*HeaderBytes+2*8+3*16 {
		t.Errorf("got %v (%v) from %d bytes", got, err, len(frames))
	}
}

func TestDataPathAllocatesNothing(t *testing.T) {
	var writer AckWriter
	var got Records
	produce, push := Produce{Batch: make([]byte, 170)}, Records{Aborted: make([]Aborted, 2)}
	read, _ := AppendFrame(nil, OpFetch, 1, &Read{})
	frame := make([]byte, 0, 1024)
	allocations := testing.AllocsPerRun(10, func() {
		_, produceErr := DecodeProduce(0, produce.AppendFrame(frame, 1)[HeaderBytes:])
		writer.Add(Ack{1, 2, -1})
		acked := writer.Take()
		_, ackErr := DecodeAcks(DecodeHeader(acked), acked[HeaderBytes:])
		_, creditErr := DecodeCredit(Credit{}.AppendFrame(frame)[HeaderBytes:])
		_, readErr := DecodeRead(read[HeaderBytes:])
		if err := errors.Join(produceErr, ackErr, creditErr, readErr, got.Decode(push.AppendPrefix(frame, OpPush, 1, 0)[HeaderBytes:])); err != nil {
			t.Fatal(err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// FuzzDecode wants no panic, and only one encoding for each value.
func FuzzDecode(f *testing.F) {
	for _, vector := range documentedVectors(f) {
		f.Add(vector[1], vector[HeaderBytes:])
	}
	f.Fuzz(func(t *testing.T, flags uint8, payload []byte) {
		same := func(value any, frame []byte) {
			if !bytes.Equal(frame[HeaderBytes:], payload) {
				t.Fatalf("%x decodes as %#v, which encodes as %x", payload, value, frame[HeaderBytes:])
			}
		}
		for _, like := range messages {
			if m := blank(like); Decode(payload, m) == nil {
				frame, _ := AppendFrame(nil, OpPing, 0, m)
				same(m, frame)
			}
		}
		if produce, err := DecodeProduce(Flags(flags), payload); err == nil {
			same(produce, produce.AppendFrame(nil, 0))
		}
		if credit, err := DecodeCredit(payload); err == nil {
			same(credit, credit.AppendFrame(nil))
		}
		if records := new(Records); records.Decode(payload) == nil {
			same(records, append(records.AppendPrefix(nil, OpPush, 0, len(records.Batches)), records.Batches...))
		}
		if acks, err := DecodeAcks(Header{Flags: Flags(flags)}, payload); err == nil && acks.At(acks.Len()-1).ID != uint32(acks.Len()-1) {
			t.Fatalf("the last of %d acknowledgements is %+v", acks.Len(), acks.At(acks.Len()-1))
		}
	})
}
