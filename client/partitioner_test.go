package client

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestMurmur2AgreesWithFranzGo(t *testing.T) {
	twin := kgo.StickyKeyPartitioner(nil).ForTopic("t")
	rapid.Check(t, func(t *rapid.T) {
		key := append([]byte{}, rapid.SliceOf(rapid.Byte()).Draw(t, "key")...)
		partitions := rapid.Int32Min(1).Draw(t, "partitions")
		if got, want := Murmur2("t", key, partitions), twin.Partition(&kgo.Record{Key: key}, int(partitions)); int(got) != want {
			t.Fatalf("got partition %d, want %d", got, want)
		}
	})
}
