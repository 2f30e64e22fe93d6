//go:build interop

package interop

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// record holds text without tabs or line ends, so that command-line clients can carry it.
type record struct {
	headers    string // name:value,name:value
	key, value string
}

func (r record) String() string {
	return fmt.Sprintf("{%s %s %.40q, %d bytes}", r.headers, r.key, r.value, len(r.value))
}

// stored is a record as a consumer saw it.
type stored struct {
	record
	partition int32
	offset    int64
}

const (
	recordsPerRound = 5000
	// largeValueBytes is just under every client's default limit of about 1 MB.
	largeValueBytes = 950_000
)

// newRound returns what one run of a producer sends: many small records, with
// keys that repeat, around one large record. They share their headers, as kcat
// can set those only once.
func newRound(name string) []record {
	random := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields("penstock turbine sluice weir flume réservoir 水門 spillway headrace")
	records := make([]record, recordsPerRound)
	for i := range records {
		sizeBytes := random.IntN(400)
		if i == recordsPerRound/2 {
			sizeBytes = largeValueBytes
		}
		value := fmt.Appendf(nil, "%s #%d", name, i)
		for len(value) < sizeBytes {
			value = fmt.Appendf(value, " %s%d", words[random.IntN(len(words))], random.IntN(1000))
		}
		records[i] = record{roundHeaders(name), "key-" + strconv.Itoa(random.IntN(100)), string(value)}
	}
	return records
}

func roundHeaders(name string) string { return "round:" + name + ",suite:interop" }

func fromFranz(r *kgo.Record) stored {
	var headers []string
	for _, header := range r.Headers {
		headers = append(headers, header.Key+":"+string(header.Value))
	}
	return stored{record{strings.Join(headers, ","), string(r.Key), string(r.Value)}, r.Partition, r.Offset}
}

func fromFranzAll(records []*kgo.Record) []stored {
	var converted []stored
	for _, r := range records {
		converted = append(converted, fromFranz(r))
	}
	return converted
}

func toFranz(topic string, r record) *kgo.Record {
	converted := &kgo.Record{Topic: topic, Key: []byte(r.key), Value: []byte(r.value)}
	for header := range strings.SplitSeq(r.headers, ",") {
		name, value, _ := strings.Cut(header, ":")
		converted.Headers = append(converted.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return converted
}

// formatLines writes records as Kafka's console producer reads them.
func formatLines(records []record) string {
	var lines strings.Builder
	for _, r := range records {
		fmt.Fprintf(&lines, "%s\t%s\t%s\n", r.headers, r.key, r.value)
	}
	return lines.String()
}

// parseLines reads records as Kafka's console consumer prints them.
func parseLines(output string) ([]stored, error) {
	var records []stored
	for line := range strings.Lines(output) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		if len(fields) != 5 {
			return nil, fmt.Errorf("the consumer printed %.200q, which is not a record", line)
		}
		s := stored{record: record{fields[2], fields[3], fields[4]}}
		if _, err := fmt.Sscanf(fields[0]+" "+fields[1], "Partition:%d Offset:%d", &s.partition, &s.offset); err != nil {
			return nil, fmt.Errorf("the consumer printed %.200q: %w", line, err)
		}
		records = append(records, s)
	}
	return records, nil
}

// positions is the next offset of each partition.
type positions map[int32]int64

// expect is expectByKey at offsets that run on from p. It moves p past them.
func (p positions) expect(t *testing.T, got []stored, want []record) {
	t.Helper()
	for _, s := range got {
		if s.offset != p[s.partition] {
			t.Fatalf("partition %d gave offset %d, want %d", s.partition, s.offset, p[s.partition])
		}
		p[s.partition]++
	}
	expectByKey(t, got, want)
}

// expectByKey checks that got is exactly want, in order within each key.
func expectByKey(t *testing.T, got []stored, want []record) {
	t.Helper()
	pending := map[string][]record{}
	for _, r := range want {
		pending[r.key] = append(pending[r.key], r)
	}
	for _, s := range got {
		queue := pending[s.key]
		if len(queue) == 0 || queue[0] != s.record {
			t.Fatalf("partition %d offset %d is %v, want %v", s.partition, s.offset, s.record, queue[:min(1, len(queue))])
		}
		pending[s.key] = queue[1:]
	}
	if len(got) != len(want) {
		t.Fatalf("read %d records, want %d", len(got), len(want))
	}
}
