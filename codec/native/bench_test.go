package native

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/kafka"
)

// BenchmarkDecodeProduce is the broker's work to get from a frame to the one
// batch in it, on each protocol. It also reports the bytes that the request has
// around its batch, and those of an answer to it alone.
func BenchmarkDecodeProduce(b *testing.B) {
	batch := make([]byte, 170) // as for one record of 100 bytes
	run := func(name string, frame, answer []byte, decode func([]byte) ([]byte, error)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if got, err := decode(frame); err != nil || len(got) != len(batch) {
					b.Fatalf("got %d bytes and %v", len(got), err)
				}
			}
			b.ReportMetric(float64(len(frame)-len(batch)), "request-B")
			b.ReportMetric(float64(len(answer)), "answer-B")
		})
	}

	run("native", (&Produce{Batch: batch}).AppendFrame(nil, 1), packAcks([]Ack{{1, 0, -1}}), func(frame []byte) ([]byte, error) {
		header := DecodeHeader(frame)
		request, err := DecodeProduce(header.Flags, frame[HeaderBytes:][:header.PayloadBytes])
		return request.Batch, err
	})

	const version, lengthBytes = kafka.ProduceMaxVersion, 4
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID("kgo")).AppendRequest(nil, &kmsg.ProduceRequest{
		Version: version, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}},
	}, 1)
	answer := (&kafka.ProduceResponse{Partitions: make([]kafka.ProduceResult, 1)}).AppendFrame(nil, 1, version)
	var request kafka.ProduceRequest
	run("kafka", frame, answer, func(frame []byte) ([]byte, error) {
		var header kafka.RequestHeader
		body, err := header.Decode(frame[lengthBytes:])
		if err == nil {
			body, err = kafka.SkipTaggedFields(body)
		}
		if err == nil {
			err = request.Decode(body, header.APIVersion)
		}
		if err != nil {
			return nil, err
		}
		return request.Partitions[0].Records, nil
	})
}
