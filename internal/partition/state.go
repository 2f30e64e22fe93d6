package partition

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/replica"
)

const snapshotVersion = 1

// state is what a partition derives from its log. A snapshot of it is stored
// with each checkpoint, so recovery replays only the batches after that.
//
//	int8  version
//	int64 high watermark
//	int32 epochs, each:    int32 epoch, int64 start offset
//	int32 producers, each: int64 id, int16 epoch, int32 coordinator epoch,
//	    int64 last seen and last timestamp (ms),
//	    int8 batches, each: int32 first and last sequence,
//	                        int64 base offset, end offset and append time (ms)
//	int32 open transactions, each: int64 producer id, first offset
//	int64 offset after the last marker that the file of aborted transactions holds
//	int32 later aborted transactions, each: int64 producer id, first, marker and stable offset
type state struct {
	epochs       replica.Epochs
	producers    producers
	transactions transactions
	aborted      *abortedIndex
	// restoredHighWatermark is that of the snapshot that recovery started from.
	restoredHighWatermark int64
}

// initState makes s the empty state of the partition.
func (p *Partition) initState(s *state) {
	*s = state{aborted: &p.aborted}
	s.producers.brokerCount, s.producers.transactions = &p.store.producerCount, &s.transactions
}

// adoptState puts a state that was rebuilt on the side in place. The caller holds mu.
func (p *Partition) adoptState(rebuilt *state) {
	s := &p.state
	s.clear()
	s.epochs, s.transactions, s.producers.byID = rebuilt.epochs, rebuilt.transactions, rebuilt.producers.byID
	p.firstUnstableOffset.Store(s.transactions.settle(noOffset))
}

// snapshot encodes the state. The caller holds mu.
func (p *Partition) snapshot() []byte {
	s := &p.state
	out := kbin.AppendInt64(kbin.AppendInt8(nil, snapshotVersion), p.HighWatermark())
	out = kbin.AppendArrayLen(out, len(s.epochs))
	for _, e := range s.epochs {
		out = kbin.AppendInt32(out, e.Epoch)
		out = kbin.AppendInt64(out, e.StartOffset)
	}
	out = kbin.AppendArrayLen(out, len(s.producers.byID))
	for id, pr := range s.producers.byID {
		out = pr.appendTo(kbin.AppendInt64(out, id))
	}
	out = kbin.AppendArrayLen(out, len(s.transactions.open))
	for _, t := range s.transactions.unstable {
		if t.markerOffset == noOffset {
			out = appendInt64s(out, t.producerID, t.firstOffset)
		}
	}
	aborted := s.aborted.load()
	out = kbin.AppendInt64(out, aborted.storedEnd)
	out = kbin.AppendArrayLen(out, len(aborted.recent))
	for _, entry := range aborted.recent {
		out = appendInt64s(out, entry.ProducerID, entry.FirstOffset, entry.MarkerOffset, entry.stableOffset)
	}
	return out
}

func appendInt64s(out []byte, values ...int64) []byte {
	for _, value := range values {
		out = kbin.AppendInt64(out, value)
	}
	return out
}

func (pr *producer) appendTo(out []byte) []byte {
	out = kbin.AppendInt16(out, pr.epoch)
	out = kbin.AppendInt32(out, pr.coordinatorEpoch)
	out = appendInt64s(out, pr.seenMillis, pr.timestampMillis)
	out = kbin.AppendInt8(out, int8(pr.count))
	for _, sent := range pr.batches[:pr.count] {
		out = kbin.AppendInt32(out, sent.firstSequence)
		out = kbin.AppendInt32(out, sent.lastSequence)
		out = appendInt64s(out, sent.BaseOffset, sent.EndOffset, sent.TimestampMillis)
	}
	return out
}

// Restore implements segment.State. On an error the state is left empty.
func (s *state) Restore(snapshot []byte) error {
	s.clear()
	if err := s.readFrom(&kbin.Reader{Src: snapshot}); err != nil {
		s.clear()
		s.aborted.view.Store(nil)
		return fmt.Errorf("producer snapshot: %w", err)
	}
	return nil
}

func (s *state) readFrom(in *kbin.Reader) error {
	if version := in.Int8(); version != snapshotVersion {
		return fmt.Errorf("unknown version %d", version)
	}
	s.restoredHighWatermark = in.Int64()
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		s.epochs = append(s.epochs, replica.EpochStart{Epoch: in.Int32(), StartOffset: in.Int64()})
	}
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		id := in.Int64()
		if s.producers.byID[id] != nil {
			return fmt.Errorf("producer %d is listed twice", id)
		}
		if err := s.producers.insert(id).readFrom(in); err != nil {
			return err
		}
	}
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		id := in.Int64()
		if s.transactions.isOpen(id) {
			return fmt.Errorf("producer %d has two open transactions", id)
		}
		s.transactions.begin(id, in.Int64())
	}
	aborted := &abortedView{storedEnd: in.Int64()}
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		aborted.recent = append(aborted.recent, abortedEntry{AbortedTransaction{in.Int64(), in.Int64(), in.Int64()}, in.Int64()})
	}
	s.aborted.view.Store(aborted)
	return in.Complete()
}

func (pr *producer) readFrom(in *kbin.Reader) error {
	pr.epoch, pr.coordinatorEpoch, pr.seenMillis, pr.timestampMillis = in.Int16(), in.Int32(), in.Int64(), in.Int64()
	count := int(in.Int8())
	if count < 0 || count > rememberedBatches {
		return errors.New("a producer has too many batches")
	}
	pr.count = count
	for i := range count {
		pr.batches[i] = sentBatch{in.Int32(), in.Int32(), Appended{BaseOffset: in.Int64(), EndOffset: in.Int64(), TimestampMillis: in.Int64()}}
	}
	return nil
}

// Replay implements segment.State.
func (s *state) Replay(b batch.Batch) {
	s.epochs.Begin(b.LeaderEpoch(), b.BaseOffset())
	if b.ProducerID() < 0 {
		return
	}
	s.producers.record(s.producers.lookup(b), b, time.Now().UnixMilli())
	if entry, aborted := s.transactions.record(b); aborted {
		s.aborted.replay(entry)
	}
	// A marker is written only once the outcome is fixed, so one found in the
	// log may count at once, whatever the high watermark turns out to be.
	s.transactions.settle(noOffset)
}

// clear leaves the aborted transactions, which a reader may be about to look up.
func (s *state) clear() {
	s.epochs, s.transactions, s.restoredHighWatermark = nil, transactions{}, 0
	s.producers.clear()
}
