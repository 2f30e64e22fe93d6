package client_test

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/internal/harness"
)

func TestTopicAdministration(t *testing.T) {
	f := start(t)
	spec := client.TopicSpec{Name: "orders", Partitions: 2, Settings: map[string]string{"retention.ms": "-1"}}
	created, err := f.CreateTopic(f.ctx, spec)
	f.must(err)
	_, err = f.CreateTopic(f.ctx, spec)
	f.wantError(err, client.ErrTopicExists)
	if _, err := f.CreateTopic(f.ctx, client.TopicSpec{Name: "no spaces"}); err == nil {
		t.Error("a bad name was accepted")
	}
	described, err := f.DescribeTopic(f.ctx, "orders")
	f.must(err)
	listed, err := f.ListTopics(f.ctx)
	if f.must(err); len(created.Partitions) != 2 || fmt.Sprint(described) != fmt.Sprint(created) || fmt.Sprint(listed) != fmt.Sprint([]client.Topic{created}) {
		t.Errorf("created %v, described %v, listed %v", created, described, listed)
	}
	settings, err := f.TopicSettings(f.ctx, "orders")
	if f.must(err); !slices.Contains(settings, client.Setting{Name: "retention.ms", Value: "-1", Overridden: true}) {
		t.Errorf("the settings are %v", settings)
	}

	p := f.producer(client.ProducerConfig{})
	for _, second := range []int64{10, 20, 30} {
		f.must(p.Send(f.ctx, message{Topic: "orders", Partition: new(int32(1)), Timestamp: time.Unix(second, 0)}, nil))
	}
	f.must(p.Flush(f.ctx))
	starts, startErr := f.StartOffsets(f.ctx, "orders")
	ends, endErr := f.EndOffsets(f.ctx, "orders")
	within, withinErr := f.OffsetsAt(f.ctx, "orders", time.Unix(11, 0))
	after, afterErr := f.OffsetsAt(f.ctx, "orders", time.Unix(31, 0))
	if f.must(errors.Join(startErr, endErr, withinErr, afterErr)); fmt.Sprint(starts, ends, within, after) != "[0 0] [0 3] [0 1] [0 3]" {
		t.Errorf("the offsets are %v %v %v %v", starts, ends, within, after)
	}

	f.must(f.DeleteTopic(f.ctx, "orders"))
	f.wantError(f.DeleteTopic(f.ctx, "orders"), client.ErrUnknownTopic)
	_, err = f.EndOffsets(f.ctx, "orders")
	f.wantError(err, client.ErrUnknownTopic)
	_, err = f.DescribeGroup(f.ctx, "nobody")
	f.wantError(err, client.ErrUnknownGroup)
}

func TestWrongAddressesFailAtOnce(t *testing.T) {
	f := start(t)
	dead, err := harness.FreeAddr()
	f.must(err)
	ping := func(addresses ...string) error { return connect(t, client.Config{Brokers: addresses}).Ping(f.ctx) }
	f.wantError(ping(dead), client.ErrUnreachable)
	_, nativePort, _ := strings.Cut(f.broker.NativeAddr, ":")
	if err := ping(f.broker.KafkaAddr); !errors.Is(err, client.ErrProtocol) || !strings.Contains(err.Error(), nativePort) {
		t.Errorf("the Kafka port gave %v", err)
	}
	f.must(ping(dead, f.broker.NativeSocket))
	f.Close()
	f.wantError(f.Ping(f.ctx), client.ErrClosed)
}

func TestBadConfigurationIsRefused(t *testing.T) {
	f := connect(t, client.Config{})
	newClient := func(config client.Config) error {
		_, err := client.New(config)
		return err
	}
	newProducer := func(config client.ProducerConfig) error {
		_, err := client.NewProducer(f.Client, client.Bytes{}, client.Bytes{}, config)
		return err
	}
	newConsumer := func(config client.ConsumerConfig) error {
		_, err := client.NewConsumer(f.Client, client.Bytes{}, client.Bytes{}, config)
		return err
	}
	for want, err := range map[string]error{
		`"localhost" is neither`: newClient(client.Config{Brokers: []string{"localhost"}}),
		`"unix:" is neither`:     newClient(client.Config{Brokers: []string{"unix:"}}),
		"RequestTimeout is -1ns": newClient(client.Config{RequestTimeout: -1}),
		"3 of Acks":              newProducer(client.ProducerConfig{Acks: 3}),
		"codec 9":                newProducer(client.ProducerConfig{Compression: 9}),
		"leaves no time":         newProducer(client.ProducerConfig{Linger: time.Hour}),
		"not both":               newConsumer(client.ConsumerConfig{Topics: []string{"t"}, Partitions: make([]client.TopicPartition, 1)}),
		`assignor "sticky"`:      newConsumer(client.ConsumerConfig{Assignors: []client.Assignor{"sticky"}}),
		"does not fit":           newConsumer(client.ConsumerConfig{HeartbeatInterval: time.Hour}),
		"both Topics and Group":  newConsumer(client.ConsumerConfig{InstanceID: "i"}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

func TestTheBrokerIsNotLinked(t *testing.T) {
	t.Parallel()
	const module = "github.com/penstock-broker/penstock/"
	allowed := []string{
		module + "client", module + "codec/batch", module + "codec/native", module + "internal/errcode",
		"github.com/klauspost/compress", "github.com/pierrec/lz4", "github.com/twmb/franz-go/pkg/kerr", "github.com/twmb/franz-go/pkg/kmsg",
		module + "internal/clientsec", "github.com/xdg-go/scram", "github.com/xdg-go/stringprep", "golang.org/x/text", // for SASL
	}
	list, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}").Output()
	if err != nil || len(list) == 0 {
		t.Fatalf("go list: %v", err)
	}
	for dependency := range strings.FieldsSeq(string(list)) {
		if !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(dependency, prefix) }) {
			t.Errorf("the client depends on %s", dependency)
		}
	}
}
