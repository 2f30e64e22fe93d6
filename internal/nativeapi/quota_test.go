package nativeapi_test

import (
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/quota"
)

func TestQuotasDelayProducingAndPushes(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartPenstock(t, nil)
	topic, conn := broker.CreateTopic(1), broker.DialNative()
	conn.Open(0, topic.Name, 0)
	for _, kind := range []quota.Kind{quota.Produce, quota.Fetch} {
		broker.SetQuota(quota.Entity{ClientID: quota.Named(brokertest.ClientID)}, kind, 10_000)
	}
	// The first batch is 10.2 seconds' worth, of which 10 are free.
	const delay = 200 * time.Millisecond
	began := time.Now()
	if results := conn.Produce(plain(0, strings.Repeat("x", 102_000)), plain(0, "next")); results[1].BaseOffset != 1 || time.Since(began) < delay {
		t.Errorf("results %+v after %v", results, time.Since(began))
	}
	var told native.Delay
	if conn.Decode(conn.Settle()[0], &told); told.Millis < 200 || told.Millis > 250 {
		t.Errorf("told to wait %d ms", told.Millis)
	}

	began = time.Now()
	conn.SendBytes(frameOf(native.OpSubscribe, 100, &native.Read{LastEpoch: -1, Bytes: 1 << 20}))
	for want := range int64(3) {
		expectEqual(t, "next offset", conn.Records(conn.Await(100)).NextOffset, want)
	}
	if time.Since(began) < delay {
		t.Errorf("the second push came after %v", time.Since(began))
	}
}
