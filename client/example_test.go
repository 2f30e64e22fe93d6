package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/server"
)

func Example() {
	address, stop := startBroker()
	defer stop()

	type Order struct {
		Item  string
		Count int
	}
	ctx := context.Background()
	c, err := client.New(client.Config{Brokers: []string{address}})
	check(err)
	defer c.Close()

	producer, err := client.NewProducer(c, client.String{}, client.JSON[Order]{}, client.ProducerConfig{})
	check(err)
	defer producer.Close(ctx)
	receipt, err := producer.SendSync(ctx, client.Message[string, Order]{Topic: "orders", Key: "ada", Value: Order{"tea", 2}})
	check(err)
	fmt.Println("written to", receipt.TopicPartition, "at offset", receipt.Offset)

	consumer, err := client.NewConsumer(c, client.String{}, client.JSON[Order]{}, client.ConsumerConfig{Topics: []string{"orders"}})
	check(err)
	defer consumer.Close(ctx)
	records, err := consumer.Poll(ctx)
	check(err)
	for _, r := range records {
		fmt.Println(r.Key, "wants", r.Value.Count, r.Value.Item)
	}
	// Output:
	// written to orders-0 at offset 0
	// ada wants 2 tea
}

func ExampleProducer_Send() {
	address, stop := startBroker()
	defer stop()
	ctx := context.Background()
	c, err := client.New(client.Config{Brokers: []string{address}})
	check(err)
	defer c.Close()

	producer, err := client.NewProducer(c, client.String{}, client.String{}, client.ProducerConfig{Compression: batch.LZ4, Linger: 5 * time.Millisecond})
	check(err)
	for _, line := range []string{"first", "second"} {
		check(producer.Send(ctx, client.Message[string, string]{Topic: "lines", Value: line}, func(r client.Receipt, err error) {
			fmt.Println(line, r.Offset, err)
		}))
	}
	check(producer.Close(ctx)) // flushes
	// Output:
	// first 0 <nil>
	// second 1 <nil>
}

// A member of a group that commits by hand, and steps over a record that it cannot decode.
func ExampleConsumer_Poll() {
	address, stop := startBroker("1", "oops", "3")
	defer stop()
	ctx := context.Background()
	c, err := client.New(client.Config{Brokers: []string{address}})
	check(err)
	defer c.Close()

	consumer, err := client.NewConsumer(c, client.Bytes{}, client.JSON[int]{}, client.ConsumerConfig{
		Topics: []string{"numbers"}, Group: "adders", ManualCommit: true,
	})
	check(err)
	defer consumer.Close(ctx)
	for sum := 0; sum < 4; {
		records, err := consumer.Poll(ctx)
		if stuck, ok := errors.AsType[*client.PartitionError](err); ok {
			fmt.Println("skipping offset", stuck.Offset)
			err = consumer.Seek(stuck.TopicPartition, stuck.Offset+1)
		}
		check(err)
		for _, r := range records {
			sum += r.Value
		}
		check(consumer.Commit(ctx))
	}

	offsets, err := c.GroupOffsets(ctx, "adders")
	check(err)
	fmt.Println("committed", offsets[0].Committed, "with a lag of", offsets[0].Lag)
	// Output:
	// skipping offset 1
	// committed 3 with a lag of 0
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// startBroker stands in for "penstock serve", with values in the topic "numbers".
func startBroker(values ...string) (address string, stop func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	address = "unix:" + dir + "/native.sock"
	broker, err := server.Start(context.Background(), server.Options{
		DataDir: dir + "/data", NativeListen: []string{address}, KafkaListen: "127.0.0.1:0", AdminListen: "127.0.0.1:0", Reactors: 1,
		Settings: brokerSettings, Logger: slog.New(slog.DiscardHandler),
	})
	check(err)
	c, err := client.New(client.Config{Brokers: []string{address}})
	check(err)
	defer c.Close()
	producer, err := client.NewProducer(c, client.String{}, client.String{}, client.ProducerConfig{})
	check(err)
	for _, value := range values {
		_, err := producer.SendSync(context.Background(), client.Message[string, string]{Topic: "numbers", Value: value})
		check(err)
	}
	return address, func() { check(errors.Join(broker.Stop(), os.RemoveAll(dir))) }
}
