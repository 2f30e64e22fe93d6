package kafkaapi

import "github.com/penstock-broker/penstock/internal/errcode"

var transactionAPIs = []api{
	control(0, 5, largeRequestBytes, (*Server).addPartitionsToTxn),
	control(0, 4, smallRequestBytes, (*Server).addOffsetsToTxn),
	control(0, 5, smallRequestBytes, (*Server).endTxn),
	control(1, 2, largeRequestBytes, (*Server).writeTxnMarkers),
	control(0, 6, largeRequestBytes, (*Server).txnOffsetCommit),
	control(0, 0, largeRequestBytes, (*Server).describeProducers).widening(),
	control(0, 0, largeRequestBytes, (*Server).describeTransactions).widening(),
	control(0, 2, largeRequestBytes, (*Server).listTransactions).widening(),
}

// manyTransactionsTimeoutMillis bounds a request that may wait for each of many
// transactions in turn, and has no timeout of its own.
const manyTransactionsTimeoutMillis = 10_000

// producerFencedVersion is where AddPartitionsToTxn, AddOffsetsToTxn and EndTxn learn PRODUCER_FENCED.
const producerFencedVersion = 2

// fencingCode gives a client that predates PRODUCER_FENCED the code that it knows.
func fencingCode(err error, knowsFenced bool) int16 {
	code := errcode.Of(err)
	if code == errcode.ProducerFenced && !knowsFenced {
		code = errcode.InvalidProducerEpoch
	}
	return int16(code)
}

// admissionCode is what a write is told of the coordinator's refusal.
func admissionCode(err error, knowsAbortable bool) errcode.Code {
	code := errcode.Code(fencingCode(err, false))
	if code == errcode.TransactionAbortable && !knowsAbortable {
		return errcode.InvalidTxnState
	}
	return code
}
