package segment

import "github.com/penstock-broker/penstock/codec/batch"

// A stamp is where a batch is, and the leader epoch that it has.
type stamp struct {
	segment    *segment
	at         boundary
	baseOffset int64
	epoch      int32
}

// checkEpoch finds a leader epoch that is out of order. No checksum covers the field, but it never falls along a log.
func (v *verification) checkEpoch(s *segment, at boundary, b batch.Batch) {
	this, last, older := stamp{s, at, b.BaseOffset(), b.LeaderEpoch()}, v.stamps[0], v.stamps[1]
	switch {
	case last.segment == nil || this.epoch >= last.epoch:
		v.stamps = [2]stamp{this, last}
	case older.segment == nil && this.epoch >= 0:
		v.noteEpoch(last, this.epoch)
		v.stamps[0] = this
	case older.segment != nil && this.epoch >= older.epoch:
		v.noteEpoch(last, older.epoch)
		v.stamps[0] = this
	default:
		v.noteEpoch(this, last.epoch)
	}
}

func (v *verification) noteEpoch(wrong stamp, right int32) {
	s := wrong.segment
	if v.rightEpochs[s.baseOffset] == nil {
		v.rightEpochs[s.baseOffset] = map[int64]int32{}
	}
	v.rightEpochs[s.baseOffset][wrong.at.positionBytes()] = right
	v.noteDamage(s.baseOffset, s.damagedAt(wrong.at, "the batch at offset %d has leader epoch %d, which is out of order", wrong.baseOffset, wrong.epoch))
}
