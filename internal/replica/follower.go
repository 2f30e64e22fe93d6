package replica

// Mismatch is the leader's answer to a follower whose log does not lead into its own.
type Mismatch struct {
	// Shared is where an epoch that both may know ends on the leader. Its Epoch
	// is -1 when epochs cannot tell. EndOffset is then the end of the leader's log
	// if the follower's is empty, and otherwise -1.
	Shared EpochEnd
	// StartOffset is that of the leader's log.
	StartOffset int64
}

// compare returns nil if the follower's log is a prefix of the leader's.
func compare(at Position, log Log) *Mismatch {
	shared := EpochEnd{Epoch: -1, EndOffset: log.EndOffset}
	switch epochs := *log.Epochs; {
	case at.LastEpoch < 0:
	case len(epochs) == 0 || at.LastEpoch < epochs[0].Epoch:
		// That epoch has been deleted here, and may have ended before the log's start.
		shared.EndOffset = -1
	default:
		shared = epochs.End(at.LastEpoch, log.EndOffset)
	}
	if shared.Epoch == at.LastEpoch && shared.EndOffset >= at.EndOffset && at.EndOffset >= log.StartOffset {
		return nil
	}
	return &Mismatch{Shared: shared, StartOffset: log.StartOffset}
}

// Position returns what a follower's next fetch says. It may be sent only once
// the log is durable up to its end.
func (r *Replica) Position(log Log) Position {
	at := Position{LeaderEpoch: r.placement.LeaderEpoch, StartOffset: log.StartOffset, EndOffset: log.EndOffset, LastEpoch: -1}
	if log.EndOffset > log.StartOffset {
		at.LastEpoch = log.Epochs.At(log.EndOffset - 1)
	}
	return at
}

// Follows reports whether an answer to a fetch in that leader epoch still counts.
func (r *Replica) Follows(leaderEpoch int32) bool {
	return !r.Leading() && leaderEpoch == r.placement.LeaderEpoch
}

// Learn takes the leader's high watermark from an answer without a mismatch, after its records are appended.
func (r *Replica) Learn(leaderHighWatermark, endOffset int64) {
	r.highWatermark = max(r.highWatermark, min(leaderHighWatermark, endOffset))
}

// Cut is how a follower must shorten its log.
type Cut struct {
	// Offset is the first to erase.
	Offset int64
	// Restart erases everything instead, and has the log go on from Offset.
	Restart bool
}

// Resolve returns the cut that a mismatch calls for. The next fetch may find
// another: each goes back by at least one epoch (KIP-279).
func (m *Mismatch) Resolve(log Log) Cut {
	offset := min(m.Shared.EndOffset, log.EndOffset)
	if own := log.Epochs.End(m.Shared.Epoch, log.EndOffset); own.EndOffset >= 0 {
		offset = min(offset, own.EndOffset)
	}
	// Below either log's start there is nothing to compare, and nothing to go on from.
	if offset < max(log.StartOffset, m.StartOffset) || offset == log.EndOffset {
		return Cut{Offset: m.StartOffset, Restart: true}
	}
	return Cut{Offset: offset}
}

// Shortened follows a cut, once the log's epochs match what is left of it.
func (r *Replica) Shortened(log Log) {
	log.Epochs.DropFrom(log.EndOffset)
	r.highWatermark = max(min(r.highWatermark, log.EndOffset), log.StartOffset)
}
