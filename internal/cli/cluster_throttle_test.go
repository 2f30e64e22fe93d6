package cli

import (
	"maps"
	"testing"

	"github.com/penstock-broker/penstock/internal/cli/remote"
)

func TestRatesAreReadWithTheirUnits(t *testing.T) {
	for text, want := range map[string]rate{
		"2048": 2048, "1KiB": 1024, "1.5 MiB/s": 3 << 19, "200MB": 200e6, "2g": 2e9, "1Gi": 1 << 30, "unlimited": unlimited,
		"50": 0, "0": 0, "-1MiB": 0, "fast": 0, "": 0, "1Ti": 0, "99999999999GiB": 0,
	} {
		var got rate
		if err := got.Set(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestByteCountsStayShort(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0 B", 1023: "1023 B", 1536: "1.5 KiB", 1<<20 - 1: "1.0 MiB", 1<<63 - 1: "8.0 EiB"} {
		if got := byteCount(bytes); got != want {
			t.Errorf("%d bytes are %q, want %q", bytes, got, want)
		}
	}
}

func TestThrottleListsNameOnlyWhatIsCopied(t *testing.T) {
	moves := moveSet{
		{Topic: "a", Index: 0}:         {From: []int32{1, 2}, To: []int32{3, 2}},
		{Topic: "a", Index: 1}:         {From: []int32{1, 2}, To: []int32{2, 1}},
		{Topic: "reordered", Index: 0}: {From: []int32{1, 2}, To: []int32{2, 1}},
	}
	for index := range int32(6000) {
		moves[remote.Partition{Topic: "wide", Index: index}] = remote.Move{From: []int32{1}, To: []int32{2}}
	}
	want := map[string]remote.Values{
		"a":    {leaderListSetting: "0:1,0:2", followerListSetting: "0:3"},
		"wide": {leaderListSetting: "*", followerListSetting: "*"},
	}
	if got := throttleLists(moves); !maps.EqualFunc(got, want, maps.Equal) {
		t.Errorf("lists = %.200v", got)
	}
}
