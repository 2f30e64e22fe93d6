package group

// divisibleBatchBytes keeps each batch of a long run of records well under the
// default max.message.bytes.
const divisibleBatchBytes = 256 << 10

// recordFramingBytes covers what a batch adds to a record's key and value.
const recordFramingBytes = 16

// step is part of an event. It calls done once, after any write that it makes.
// No other event comes between two steps, but the broker may stop there, so
// each must leave a state that is fit to load.
type step func(done func(error))

// inTurn runs steps one after another, up to the first that fails.
func inTurn(done func(error), steps ...step) {
	if len(steps) == 0 {
		done(nil)
		return
	}
	steps[0](func(err error) {
		if err != nil {
			done(err)
			return
		}
		inTurn(done, steps[1:]...)
	})
}

// storeInBatches is storeAndApply for any number of records that need not be
// stored together. It stops at the first batch that fails.
func (m *machine) storeInBatches(records []record, done func(error)) {
	if len(records) == 0 {
		done(nil)
		return
	}
	taken := 0
	var scratch []byte
	for size := 0; size < divisibleBatchBytes && taken < len(records); taken++ {
		scratch = records[taken].appendKey(scratch[:0])
		size += recordFramingBytes + len(scratch) + len(records[taken].appendValue(scratch[:0]))
	}
	inTurn(done,
		func(done func(error)) { m.storeAndApply(records[:taken], done) },
		func(done func(error)) { m.storeInBatches(records[taken:], done) })
}
