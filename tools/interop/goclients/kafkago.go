package main

import (
	"cmp"
	"context"
	"errors"
	"log"
	"time"

	"github.com/segmentio/kafka-go"
)

func kafkaGoProduce(addr, topic, codec string, records []record) error {
	writer := &kafka.Writer{
		Addr: kafka.TCP(addr), Topic: topic, AllowAutoTopicCreation: true,
		// By default it ignores keys and waits for no answer.
		Balancer: &kafka.Hash{}, RequiredAcks: kafka.RequireAll,
	}
	if err := writer.Compression.UnmarshalText([]byte(cmp.Or(codec, "none"))); err != nil {
		return err
	}
	var messages []kafka.Message
	for _, r := range records {
		message := kafka.Message{Key: []byte(r.key), Value: []byte(r.value)}
		for _, h := range r.headers {
			message.Headers = append(message.Headers, kafka.Header{Key: h.name, Value: []byte(h.value)})
		}
		messages = append(messages, message)
	}
	return errors.Join(writer.WriteMessages(context.Background(), messages...), writer.Close())
}

func kafkaGoConsume(addr, topic, group string, count int) error {
	ctx := context.Background()
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{addr}, Topic: topic, GroupID: group, ErrorLogger: log.Default(),
		MaxWait: time.Second, // Close waits out a fetch, by default for 10 s
	})
	nextOffset := map[int]int64{}
	for count > 0 {
		message, err := reader.FetchMessage(ctx)
		if err != nil {
			return err
		}
		if message.Offset < nextOffset[message.Partition] {
			continue // having lost its coordinator, it joins again and goes back to the last commit
		}
		nextOffset[message.Partition] = message.Offset + 1
		r := record{key: string(message.Key), value: string(message.Value)}
		for _, h := range message.Headers {
			r.headers = append(r.headers, header{h.Key, string(h.Value)})
		}
		printRecord(message.Partition, message.Offset, r)
		count--
		if message.Offset+1 == message.HighWaterMark {
			for err := reader.CommitMessages(ctx, message); err != nil; err = reader.CommitMessages(ctx, message) {
				log.Print(err) // it has paused between tries
			}
		}
	}
	return reader.Close()
}
