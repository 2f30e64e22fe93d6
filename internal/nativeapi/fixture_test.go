package nativeapi_test

import (
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// fixture is a broker, a topic and a connection on which handle N is partition N.
type fixture struct {
	*brokertest.NativeConn
	t      testing.TB
	broker *brokertest.Broker
	topic  brokertest.Topic
}

func start(t testing.TB, partitions int32, configs ...string) *fixture {
	t.Helper()
	b := brokertest.StartPenstock(t, nil)
	f := &fixture{t: t, broker: b, topic: b.CreateTopic(partitions, configs...)}
	return f.connect(b.NativeAddr, 0, partitions)
}

// connect returns the fixture with another connection.
func (f *fixture) connect(address string, pushWindowBytes uint32, partitions int32) *fixture {
	f.t.Helper()
	other := &fixture{brokertest.DialNative(f.t, address, pushWindowBytes), f.t, f.broker, f.topic}
	for index := range partitions {
		other.Open(native.Handle(index), f.topic.Name, index)
	}
	return other
}

func plain(handle native.Handle, values ...string) native.Produce {
	return native.Produce{Handle: handle, Batch: brokertest.Batch(batch.Options{}, values...)}
}

// write appends count batches of one record, and returns the size of each.
func (f *fixture) write(handle native.Handle, count, valueBytes int) (batchBytes int) {
	f.t.Helper()
	request := plain(handle, strings.Repeat("v", valueBytes))
	for range count {
		expectCode(f.t, f.Produce(request)[0].Code, errcode.None)
	}
	return len(request.Batch)
}

func (f *fixture) subscribe(handle native.Handle, offset int64, creditBytes int) (id uint32) {
	f.t.Helper()
	id = f.Send(native.OpSubscribe, &native.Read{Handle: handle, Offset: offset, LastEpoch: -1, Bytes: uint32(creditBytes)})
	answer := f.Await(id)
	if records := f.Records(answer); answer.Opcode != native.OpSubscribe || records.NextOffset != offset || len(records.Batches) > 0 {
		f.t.Fatalf("Subscribe was answered by %v: %+v", answer.Opcode, records)
	}
	return id
}

func (f *fixture) grant(handle native.Handle, subscriptionBytes, connectionBytes int) {
	f.SendBytes(native.Credit{Handle: handle, SubscriptionBytes: uint32(subscriptionBytes), ConnectionBytes: uint32(connectionBytes)}.AppendFrame(nil))
}

func (f *fixture) expectSilence() {
	f.t.Helper()
	if frames := f.Settle(); len(frames) > 0 {
		f.t.Fatalf("the broker sent %d frames, starting with %+v", len(frames), frames[0].Header)
	}
}

func (f *fixture) metric(series string) float64 {
	f.t.Helper()
	response, err := http.Get("http://" + f.broker.AdminAddr + "/metrics")
	if err != nil {
		f.t.Fatal(err)
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	_, line, _ := strings.Cut(string(page), "\n"+series+" ")
	line, _, _ = strings.Cut(line, "\n")
	value, err := strconv.ParseFloat(line, 64)
	if err != nil {
		f.t.Fatalf("no metric %s: %v", series, err)
	}
	return value
}

func expectCode[Code ~int16](t testing.TB, got Code, want errcode.Code) {
	t.Helper()
	if errcode.Code(got) != want {
		t.Fatalf("got %v, want %v", errcode.Code(got), want)
	}
}

func expectEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func expectText(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Fatalf("%q does not mention %q", got, want)
	}
}
