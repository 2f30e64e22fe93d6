package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const (
	ledgerKeys     = 200
	retainedBytes  = 1 << 20
	keptByTrimming = 500
)

// A ledger is the only writer of a partition, so it knows what belongs at each offset.
type ledger struct {
	topic string
	// A ledger that is neither compacted nor trimmed with DeleteRecords is left to retention.bytes.
	synced, compacted, trimmed bool
	random                     *rand.Rand

	sent []entry // by offset
	// promisedEnd is what must survive: what was acknowledged under flush.messages=1, or was found after a cut.
	promisedEnd                   int64
	promisedStart, requestedStart int64
}

// entry stands for a record.
type entry struct {
	key, valueBytes int // a tombstone has 0
	nonce           uint64
}

func (e entry) record(topic string) *kgo.Record {
	r := &kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(e.key))}
	if e.valueBytes > 0 {
		r.Value = bytes.Repeat(fmt.Appendf(nil, "%016x", e.nonce), e.valueBytes/16+1)[:e.valueBytes]
	}
	return r
}

func newLedgers(t *testing.T, broker *harness.Process, seed uint64) (all []witness) {
	for i, l := range []*ledger{
		{topic: "synced", synced: true, trimmed: true},
		{topic: "lazy"},
		{topic: "synced.table", synced: true, compacted: true},
		{topic: "lazy.table", compacted: true},
	} {
		settings := map[string]string{"internal.segment.bytes": "65536"}
		switch {
		case l.compacted:
			maps.Copy(settings, map[string]string{"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"})
		case !l.trimmed:
			// Segments that are large enough to be written through the mapping.
			settings = map[string]string{"internal.segment.bytes": "524288", "retention.bytes": strconv.Itoa(retainedBytes)}
		}
		if !l.synced {
			settings["flush.messages"] = strconv.Itoa(math.MaxInt64)
		}
		fixture.CreateTopic(t, broker, l.topic, 1, settings)
		l.random = rand.New(rand.NewPCG(seed, uint64(100+i)))
		all = append(all, l)
	}
	return all
}

func (l *ledger) work(ctx context.Context, newClient clientMaker, progress func()) error {
	client := newClient(kgo.ProducerBatchMaxBytes(16 << 10))
	for round := 1; ; round++ {
		records := make([]*kgo.Record, 1+l.random.IntN(12))
		for i := range records {
			l.sent = append(l.sent, l.next())
			records[i] = l.sent[len(l.sent)-1].record(l.topic)
		}
		results := client.ProduceSync(ctx, records...)
		for _, result := range results {
			if result.Err == nil && l.synced {
				l.promisedEnd = max(l.promisedEnd, result.Record.Offset+1)
			}
		}
		err := results.FirstErr()
		if err == nil && l.trimmed && round%40 == 0 {
			err = l.trim(ctx, client)
		}
		if err != nil {
			return err
		}
		progress()
		time.Sleep(2 * time.Millisecond) // the pace
	}
}

func (l *ledger) next() entry {
	e := entry{key: l.random.IntN(ledgerKeys), valueBytes: 1 + l.random.IntN(600), nonce: l.random.Uint64()}
	if chance := l.random.IntN(100); chance == 0 {
		e.valueBytes *= 20 // several pages
	} else if chance < 25 && l.compacted {
		e.valueBytes = 0
	}
	return e
}

func (l *ledger) trim(ctx context.Context, client *kgo.Client) error {
	l.requestedStart = max(int64(len(l.sent)-keptByTrimming), l.requestedStart)
	answers, err := kadm.NewClient(client).DeleteRecords(ctx, kadm.OffsetsList{{Topic: l.topic, At: l.requestedStart}}.Offsets())
	if err = errors.Join(err, answers.Error()); err == nil {
		l.promisedStart = l.requestedStart
	}
	return err
}

var errKeyIsBack = errors.New("was deleted, and is back")

func (l *ledger) check(ctx context.Context, broker *harness.Process, _ clientMaker) error {
	// A reader can fall behind retention, or miss a tombstone that the cleaner removes. Neither lasts.
	var err error
	for range 20 {
		var stored fixture.Stored
		if stored, err = fixture.Fetch(ctx, broker, l.topic, 0); err == nil {
			err = l.compare(stored)
		}
		if err == nil {
			l.sent, l.promisedStart = l.sent[:stored.EndOffset], stored.StartOffset
			l.promisedEnd = stored.EndOffset
			return nil
		}
		if !errors.Is(err, kerr.OffsetOutOfRange) && !errors.Is(err, errKeyIsBack) {
			break
		}
	}
	return fmt.Errorf("%s: %w", l.topic, err)
}

func (l *ledger) compare(stored fixture.Stored) error {
	start, end, explicit := stored.StartOffset, stored.EndOffset, l.compacted || l.trimmed
	switch {
	case end < l.promisedEnd || end > int64(len(l.sent)):
		return fmt.Errorf("the log ends at offset %d, but %d was promised and %d sent", end, l.promisedEnd, len(l.sent))
	case explicit && (start < l.promisedStart || start > l.requestedStart):
		return fmt.Errorf("the log starts at offset %d, but %d was promised and %d asked for", start, l.promisedStart, l.requestedStart)
	case !l.compacted && int64(len(stored.Records)) != end-start:
		return fmt.Errorf("offsets %d to %d hold %d records", start, end, len(stored.Records))
	}
	latest, previous, valueBytes := map[int]entry{}, start-1, 0
	for _, r := range stored.Records {
		e := l.sent[r.Offset]
		if want := e.record(l.topic); r.Offset <= previous || !bytes.Equal(r.Key, want.Key) || !bytes.Equal(r.Value, want.Value) {
			return fmt.Errorf("offset %d, after %d, does not hold the record that was sent", r.Offset, previous)
		}
		latest[e.key], previous, valueBytes = e, r.Offset, valueBytes+e.valueBytes
	}
	// Retention counts headers too, and bytes that a cut then took.
	if !explicit && start > 0 && valueBytes < retainedBytes/4 {
		return fmt.Errorf("retention has left only %d bytes", valueBytes)
	}
	if l.compacted {
		return compareTable(l.sent[:end], latest)
	}
	return nil
}

func compareTable(sent []entry, got map[int]entry) error {
	want := map[int]entry{}
	for _, e := range sent {
		want[e.key] = e
	}
	for key, e := range want {
		if e.valueBytes == 0 && got[key].valueBytes > 0 {
			return fmt.Errorf("key %d %w", key, errKeyIsBack)
		}
		if e.valueBytes > 0 && got[key] != e {
			return fmt.Errorf("key %d has lost its latest value", key)
		}
	}
	return nil
}
