package main

import (
	"cmp"
	"context"
	"errors"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
)

const recordsPerTransaction = 1000

func saramaSend(producer sarama.SyncProducer, topic string, records []record) error {
	var messages []*sarama.ProducerMessage
	for _, r := range records {
		message := &sarama.ProducerMessage{Topic: topic, Key: sarama.StringEncoder(r.key), Value: sarama.StringEncoder(r.value)}
		for _, h := range r.headers {
			message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte(h.name), Value: []byte(h.value)})
		}
		messages = append(messages, message)
	}
	err := producer.SendMessages(messages)
	if failures, ok := errors.AsType[sarama.ProducerErrors](err); ok {
		return errors.Join(err, failures[0]) // err alone only counts them
	}
	return err
}

func saramaProduce(addr, topic, codec string, records []record) error {
	config, err := saramaConfig()
	if err != nil {
		return err
	}
	if err := config.Producer.Compression.UnmarshalText([]byte(cmp.Or(codec, "none"))); err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer([]string{addr}, config)
	if err != nil {
		return err
	}
	return errors.Join(saramaSend(producer, topic, records), producer.Close())
}

func saramaTransact(addr, topic string, records []record) error {
	config, err := saramaConfig()
	if err != nil {
		return err
	}
	config.Producer.Transaction.ID = "writer"
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1
	producer, err := sarama.NewSyncProducer([]string{addr}, config)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(records, recordsPerTransaction) {
		for _, end := range []func() error{producer.AbortTxn, producer.CommitTxn} {
			if err := errors.Join(producer.BeginTxn(), saramaSend(producer, topic, chunk), end()); err != nil {
				return err
			}
		}
	}
	return producer.Close()
}

func saramaConsume(addr, topic, group string, count int) error {
	config, err := saramaConfig()
	if err != nil {
		return err
	}
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	member, err := sarama.NewConsumerGroup([]string{addr}, group, config)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	printer := &saramaPrinter{stop: stop}
	printer.remaining.Store(int64(count))
	for ctx.Err() == nil {
		// Each call lasts for one generation of the group.
		if err := member.Consume(ctx, []string{topic}, printer); err != nil {
			log.Print(err)
			time.Sleep(config.Consumer.Retry.Backoff)
		}
	}
	return member.Close()
}

type saramaPrinter struct {
	remaining atomic.Int64
	stop      func()
}

func (*saramaPrinter) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaPrinter) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (p *saramaPrinter) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		r := record{key: string(message.Key), value: string(message.Value)}
		for _, h := range message.Headers {
			r.headers = append(r.headers, header{string(h.Key), string(h.Value)})
		}
		printRecord(int(message.Partition), message.Offset, r)
		session.MarkMessage(message, "")
		if p.remaining.Add(-1) == 0 {
			p.stop()
		}
	}
	return nil
}
