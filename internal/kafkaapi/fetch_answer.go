package kafkaapi

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/quota"
)

const fetchStorageErrorVersion = 6

// noAbortedTransactions is empty but not null, which is what read_committed gets.
var noAbortedTransactions = []kafka.AbortedTransaction{}

func (f *fetcher) sendError(code errcode.Code) {
	f.current.Enter(probe.Encode)
	f.work.counters.CountError(int(kmsg.Fetch), code)
	response := kafka.FetchResponse{ErrorCode: int16(code)}
	frame := response.AppendFrame(f.work.buffer, f.correlationID, f.version)
	f.conn.Output().AddBytes(frame)
	f.answered(f.current, kmsg.Fetch, len(frame), false)
	f.work.keep(frame)
}

// sendRecords queues the response: encoded headers, with each partition's
// file range between them.
func (f *fetcher) sendRecords() {
	if f.current.Sampled() {
		f.current.Carry(probe.Encode, f.firstTopic(), f.readBytes)
	}
	response := &f.work.fetchResponse
	response.SessionID, response.Partitions, response.Endpoints = f.session.id, response.Partitions[:0], nil
	response.ThrottleMillis = f.throttle.Settle(quota.Fetch, f.readBytes)
	for _, target := range f.session.targets {
		result := f.resultOf(target)
		if target.listed = target.noteSent(&result) || !f.incremental; target.listed {
			response.Partitions = append(response.Partitions, result)
		}
	}
	frame := response.AppendFrame(f.work.buffer, f.correlationID, f.version)

	output, queuedBytes, results, sendsFile := f.conn.Output(), 0, response.Partitions, false
	for _, target := range f.session.targets {
		if !target.listed {
			continue
		}
		if target.gaveRecords = results[0].RecordsBytes > 0; target.gaveRecords {
			output.AddBytes(frame[queuedBytes:results[0].RecordsAt])
			queuedBytes = results[0].RecordsAt
			sendsFile = f.work.sender.Send(f.conn, target.fetched.TakeRecords()) || sendsFile
		}
		results = results[1:]
	}
	output.AddBytes(frame[queuedBytes:])
	f.answered(f.current, kmsg.Fetch, len(frame)+f.readBytes, sendsFile)
	f.work.keep(frame)
	clear(response.Partitions)
}

// firstTopic names the first topic that has records in the answer.
func (f *fetcher) firstTopic() string {
	for _, target := range f.session.targets {
		if target.fetched.Records.SizeBytes > 0 {
			return target.partition.ID.Topic
		}
	}
	return ""
}

func (f *fetcher) resultOf(target *fetchTarget) kafka.FetchResult {
	result := kafka.FetchResult{Topic: target.topic, Index: target.index, PreferredReadReplica: -1}
	if target.err != nil {
		code := errcode.Of(target.err)
		if code == errcode.KafkaStorageError && f.version < fetchStorageErrorVersion {
			code = errcode.NotLeaderOrFollower
		}
		f.work.counters.CountError(int(kmsg.Fetch), code)
		result.ErrorCode = int16(code)
		result.HighWatermark, result.LastStableOffset, result.LogStartOffset = -1, -1, -1
		if code == errcode.NotLeaderOrFollower || code == errcode.FencedLeaderEpoch {
			result.CurrentLeader, result.Redirected = f.leaderHint(target.topicID, target.index, &f.work.fetchResponse.Endpoints)
		}
		return result
	}
	fetched := &target.fetched
	result.HighWatermark, result.LastStableOffset, result.LogStartOffset = fetched.HighWatermark, fetched.LastStableOffset, fetched.StartOffset
	result.RecordsBytes, result.PreferredReadReplica = fetched.Records.SizeBytes, target.readFrom
	if result.Diverged = target.diverged != nil; result.Diverged {
		result.DivergingEpoch = kafka.EpochEnd(*target.diverged)
	} else if f.readCommitted {
		result.AbortedTransactions = noAbortedTransactions
		for _, aborted := range fetched.Aborted {
			result.AbortedTransactions = append(result.AbortedTransactions, kafka.AbortedTransaction{ProducerID: aborted.ProducerID, FirstOffset: aborted.FirstOffset})
		}
		fetched.Aborted = nil
	}
	return result
}

// noteSent remembers what the client is about to learn, and reports whether
// any of it is news.
func (t *fetchTarget) noteSent(result *kafka.FetchResult) bool {
	news := result.ErrorCode != 0 || result.RecordsBytes > 0 || result.Diverged || result.PreferredReadReplica >= 0 ||
		result.HighWatermark != t.sentHighWatermark || result.LogStartOffset != t.sentStartOffset
	t.sentHighWatermark, t.sentStartOffset = result.HighWatermark, result.LogStartOffset
	return news
}
