package partition

import (
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/replica"
	"github.com/penstock-broker/penstock/segment"
)

// compactRig is a compacted partition whose cleaner runs only when told, on a clock of its own.
type compactRig struct {
	*Partition
	t         testing.TB
	path      string
	now       time.Time
	sequences map[int64]int32
	nodeID    int32
	placement replica.Placement
}

// newCompactRig takes topic settings as keys and values in turn.
func newCompactRig(t testing.TB, settings ...string) *compactRig {
	r := &compactRig{t: t, path: t.TempDir(), now: time.Now().Truncate(time.Millisecond), sequences: map[int64]int32{}, placement: alone}
	overrides := map[string]string{"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "1000"}
	for i := 0; i < len(settings); i += 2 {
		overrides[settings[i]] = settings[i+1]
	}
	defaults, err := config.Parse(nil)
	r.must(err)
	overrides, err = defaults.CheckTopic(overrides)
	r.must(err)
	r.open(defaults.Topic(overrides))
	t.Cleanup(r.close)
	return r
}

func (r *compactRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

var alone = replica.Placement{Replicas: []int32{0}, ISR: []int32{0}, MinInSync: 1}

func newTestStore(t testing.TB, path string, nodeID int32) *Store {
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	return NewStore(StoreOptions{Dir: &datadir.Dir{Path: path}, NodeID: nodeID, Logger: logger, Attention: func(*Partition) {}})
}

func (r *compactRig) open(settings *config.Topic) {
	r.Partition = newTestStore(r.t, r.path, r.nodeID).Open(ID{Topic: "t"}, settings, r.placement)
	r.must(r.Err())
}

func (r *compactRig) close() {
	r.must(r.Close())
	r.store.Close()
}

// kill goes on from the files as they are, with no last checkpoint.
func (r *compactRig) kill() {
	r.fail(0, "killed")
	r.must(r.closeLog(false))
	r.store.Close()
	r.open(r.settings.Load())
}

func (r *compactRig) checkpointNow() {
	r.upkeep.Lock()
	defer r.upkeep.Unlock()
	r.must(r.withLog(r.checkpoint))
}

func (r *compactRig) files() []os.DirEntry {
	files, err := os.ReadDir(r.store.pathOf(r.ID))
	r.must(err)
	return files
}

// send appends records, stamped now, and returns the first one's offset.
func (r *compactRig) send(options batch.Options, records ...batch.Record) int64 {
	r.t.Helper()
	var builder batch.Builder
	for _, record := range records {
		record.Timestamp = r.now.UnixMilli()
		builder.Add(&record)
	}
	if options.Idempotent {
		options.BaseSequence = r.sequences[options.ProducerID]
		r.sequences[options.ProducerID] += int32(len(records))
	}
	if options.Transactional {
		admission, err := r.Admit(options.ProducerID, 0, options.BaseSequence)
		if r.must(err); admission != nil {
			admission.Grant()
			defer admission.Release()
		}
	}
	appended, err := r.Append(builder.Finish(options), AppendOptions{NowMillis: r.now.UnixMilli(), AllowZstd: true, MayBlock: true})
	r.must(err)
	return appended.BaseOffset
}

// put appends a record for each key in turn, in batches of their own. An upper-case key is a tombstone for its lower case.
func (r *compactRig) put(options batch.Options, keys string) {
	r.t.Helper()
	for _, key := range []byte(keys) {
		record := batch.Record{Key: []byte{key | 0x20}}
		if key >= 'a' {
			record.Value = []byte("value")
		}
		r.send(options, record)
	}
}

func transactionOf(producerID int64) batch.Options {
	return batch.Options{Idempotent: true, Transactional: true, ProducerID: producerID}
}

func (r *compactRig) end(producerID int64, commit bool) {
	r.t.Helper()
	_, err := r.AppendMarker(batch.Marker{ProducerID: producerID, Commit: commit}, false)
	r.must(err)
}

func (r *compactRig) roll() { r.must(r.withLog((*segment.Log).Roll)) }

// clean lets time pass and then does what the broker would. It reports whether a pass was due.
func (r *compactRig) clean(wait time.Duration, keyMapBytes int64) bool {
	r.t.Helper()
	r.now = r.now.Add(wait)
	_, due := r.CompactionDue(r.now)
	for more := due; more; {
		more = r.Compact(r.t.Context(), keyMapBytes, r.now)
	}
	if r.compaction.retryDelay != 0 {
		r.t.Fatal("compaction failed")
	}
	return due
}

// want compares the log with put's notation, in which + and - are markers and _ is an empty batch.
func (r *compactRig) want(want string) {
	r.t.Helper()
	var got []byte
	var reader batch.Reader
	r.must(r.Scan(r.t.Context(), func(b batch.Batch) error {
		if marker, ok := b.Marker(); ok {
			got = append(got, map[bool]byte{true: '+', false: '-'}[marker.Commit])
			return nil
		}
		if b.RecordCount() == 0 {
			got = append(got, '_')
		}
		_ = reader.Reset(b, 1<<20)
		for record := new(batch.Record); reader.Next(record); {
			if got = append(got, record.Key[0]); record.Value == nil {
				got[len(got)-1] &^= 0x20
			}
		}
		return reader.Err()
	}))
	if string(got) != want {
		r.t.Fatalf("the log is %q, want %q", got, want)
	}
}

// cleansTo wants a pass to be due after wait, and to leave the log given.
func (r *compactRig) cleansTo(wait time.Duration, want string) {
	r.t.Helper()
	if !r.clean(wait, 1<<20) {
		r.t.Fatal("no pass is due")
	}
	r.want(want)
}

func (r *compactRig) wantIdleAfter(wait time.Duration) {
	r.t.Helper()
	if r.clean(wait, 1<<20) {
		r.t.Fatal("a pass is due")
	}
}
