package group

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

var (
	offsetKeyOfG  = (&offsetRecord{group: "g", partition: TopicPartition{"t", 0}}).appendKey(nil)
	classicKeyOfG = (&classicRecord{group: "g"}).appendKey(nil)
)

func storedGroup(version int16, leader string, memberIDs ...string) []byte {
	value := kmsg.GroupMetadataValue{Version: version, ProtocolType: "consumer", Generation: 3, Protocol: new("range"), Leader: &leader}
	for _, id := range memberIDs {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{MemberID: id, SessionTimeoutMillis: 10_000})
	}
	return value.AppendTo(nil)
}

func TestTheStoredBytesAreKafkasLayout(t *testing.T) {
	r := newRig(t)
	for _, line := range []string{"commit x t/2=5 metadata=1", "commit x t/2=5 retention=1ms", "join a instance=i protocols=p:s type=c", "sync a a=w"} {
		r.do(line)
	}
	const now, offsetKey = "0000018bcfe56800", "0001 000167 000174 00000002"
	for i, want := range [][2]string{
		{offsetKey, "0004 0000000000000005 00000000 026d" + now + "01 00 10 01000000000000000000000000000000"},
		{offsetKey, "0001 0000000000000005 0000" + now + "0000018bcfe56801"},
		{"0002 000167", "0003 000163 00000001 000170 0003692d31" + now +
			"00000001 0003692d31 000169 000161 000a2f3132372e302e302e31 00007530 00002710 0000000173 0000000177"},
	} {
		for part, stored := range [][]byte{r.log[i].key, r.log[i].value} {
			if got := hex.EncodeToString(stored); got != strings.ReplaceAll(want[part], " ", "") {
				t.Errorf("record %d has %s, want %s", i, got, want[part])
			}
		}
	}
}

func TestEveryVersionThatKafkaHasWrittenIsLoaded(t *testing.T) {
	for version := range int16(5) {
		r := newRig(t)
		offset := kmsg.OffsetCommitValue{Version: version, Offset: 7}
		for _, entry := range [][2][]byte{
			{classicKeyOfG, storedGroup(version, "old", "old")},
			{classicKeyOfG, nil},
			{offsetKeyOfG, offset.AppendTo(nil)},
			{{0x7f, 0}, []byte("of a type yet to be invented")},
			{classicKeyOfG, storedGroup(version, "b", "a", "b")},
		} {
			r.log = append(r.log, logEntry{key: entry[0], value: entry[1], producerID: noProducerID})
		}
		r.restart()
		got := strings.Join(append(r.do("describe g"), r.do("fetch g")...), ", ")
		if want := "Stable a b, t/0=7"; got != want {
			t.Errorf("version %d: got %q, want %q", version, got, want)
		}
	}
}

func TestAStoredSessionIsNoLongerThanTheLimit(t *testing.T) {
	r := newRig(t)
	value := kmsg.GroupMetadataValue{Version: 3, ProtocolType: "consumer", Protocol: new("range"), Leader: new("a"),
		Members: []kmsg.GroupMetadataValueMember{{MemberID: "a", SessionTimeoutMillis: 1 << 30}}}
	r.log = append(r.log, logEntry{key: classicKeyOfG, value: value.AppendTo(nil), producerID: noProducerID})
	r.restart()
	if r.do("wait 31m"); slices.Contains(r.do("describe g"), "Stable a") {
		t.Error("the silent member is still there")
	}
}

func TestAnUnreadableRecordStopsThePartitionRatherThanHideOffsets(t *testing.T) {
	for cause, entry := range map[string][2][]byte{
		"shorter than two bytes": {nil, nil},
		"has version 9":          {offsetKeyOfG, {0, 9}},
		"record of type 2":       {classicKeyOfG, {0, 3, 0}},
		"lacks a protocol or":    {classicKeyOfG, storedGroup(3, "stranger", "a")},
		"lists a member twice":   {classicKeyOfG, storedGroup(3, "a", "a", "a")},
	} {
		synctest.Test(t, func(t *testing.T) {
			log := new(fakeLog)
			log.appendRecord(t, classicKeyOfG, storedGroup(3, "a", "a"))
			log.appendRecord(t, entry[0], entry[1])
			c := lead(t, log, onlyTopicT)
			_, err := fetchAll(t.Context(), c)
			wantCode(t, err, errcode.CoordinatorNotAvailable)
			if text := err.Error(); !strings.Contains(text, "__consumer_offsets-0: batch at offset 1") || !strings.Contains(text, cause) {
				t.Errorf("%q does not name the place and %q", text, cause)
			}
			if used := c.environment.memory.usedBytes.Load(); used != 0 {
				t.Errorf("%d bytes stay charged", used)
			}
		})
	}
}

func FuzzReplay(f *testing.F) {
	f.Add(classicKeyOfG, storedGroup(3, "a", "a", "b"))
	f.Add(offsetKeyOfG, (&offsetRecord{}).appendValue(nil))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		r := newRig(t)
		if r.m.replay(key, value, noProducerID) != nil {
			return
		}
		r.log = append(r.log, logEntry{key: key, value: value, producerID: noProducerID})
		r.m.loaded()
		for _, line := range []string{"join c", "wait 1000h"} {
			r.do(line)
		}
		if len(r.unanswered) > 0 {
			t.Error("a join was never answered")
		}
	})
}
