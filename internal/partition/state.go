package partition

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/penstock-broker/penstock/codec/batch"
)

const snapshotVersion = 1

// state is what a partition derives from its log. A snapshot of it is stored
// with each checkpoint, so recovery replays only the batches after that.
//
//	int8  version
//	int32 epochs, each:    int32 epoch, int64 start offset
//	int32 producers, each: int64 id, int16 epoch, int64 last seen (ms),
//	    int8 batches, each: int32 first and last sequence,
//	                        int64 base offset, end offset and append time (ms)
type state struct {
	epochs    epochs
	producers producers
}

func (s *state) snapshot() []byte {
	out := kbin.AppendInt8(nil, snapshotVersion)
	out = kbin.AppendArrayLen(out, len(s.epochs))
	for _, e := range s.epochs {
		out = kbin.AppendInt32(out, e.epoch)
		out = kbin.AppendInt64(out, e.startOffset)
	}
	out = kbin.AppendArrayLen(out, len(s.producers.byID))
	for id, pr := range s.producers.byID {
		out = pr.appendTo(kbin.AppendInt64(out, id))
	}
	return out
}

func (pr *producer) appendTo(out []byte) []byte {
	out = kbin.AppendInt16(out, pr.epoch)
	out = kbin.AppendInt64(out, pr.seenMillis)
	out = kbin.AppendInt8(out, int8(pr.count))
	for _, sent := range pr.batches[:pr.count] {
		out = kbin.AppendInt32(out, sent.firstSequence)
		out = kbin.AppendInt32(out, sent.lastSequence)
		out = kbin.AppendInt64(out, sent.BaseOffset)
		out = kbin.AppendInt64(out, sent.EndOffset)
		out = kbin.AppendInt64(out, sent.TimestampMillis)
	}
	return out
}

// Restore implements segment.State. On an error the state is left empty.
func (s *state) Restore(snapshot []byte) error {
	s.clear()
	if err := s.readFrom(&kbin.Reader{Src: snapshot}); err != nil {
		s.clear()
		return fmt.Errorf("producer snapshot: %w", err)
	}
	return nil
}

func (s *state) readFrom(in *kbin.Reader) error {
	if version := in.Int8(); version != snapshotVersion {
		return fmt.Errorf("unknown version %d", version)
	}
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		s.epochs = append(s.epochs, epochStart{in.Int32(), in.Int64()})
	}
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		if err := s.producers.add(in.Int64()).readFrom(in); err != nil {
			return err
		}
	}
	return in.Complete()
}

func (pr *producer) readFrom(in *kbin.Reader) error {
	epoch, seenMillis, count := in.Int16(), in.Int64(), int(in.Int8())
	if count < 0 || count > rememberedBatches {
		return errors.New("a producer has too many batches")
	}
	pr.epoch, pr.seenMillis, pr.count = epoch, seenMillis, count
	for i := range count {
		pr.batches[i] = sentBatch{in.Int32(), in.Int32(), Appended{in.Int64(), in.Int64(), in.Int64()}}
	}
	return nil
}

// Replay implements segment.State.
func (s *state) Replay(b batch.Batch) {
	s.epochs.begin(b.LeaderEpoch(), b.BaseOffset())
	if b.ProducerID() >= 0 {
		s.producers.record(s.producers.lookup(b), b, time.Now().UnixMilli())
	}
}

func (s *state) clear() {
	s.epochs = nil
	s.producers.clear()
}
