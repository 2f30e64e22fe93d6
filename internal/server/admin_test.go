package server_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

func get(t *testing.T, broker *brokertest.Broker, path string) string {
	t.Helper()
	response, err := http.Get("http://" + broker.AdminAddr + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s, %v", path, response.Status, err)
	}
	return string(body)
}

func TestMetricsCountWhatWasServed(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	if health, ready := get(t, broker, "/health"), get(t, broker, "/ready"); health != "ok\n" || ready != "ready\n" {
		t.Errorf("got %q and %q", health, ready)
	}
	topic, conn := broker.CreateTopic(3), broker.Dial()
	large, small := brokertest.Batch(batch.Options{}, strings.Repeat("a", 100_000)), brokertest.Batch(batch.Options{}, "a")
	for offset, data := range []batch.Batch{large, small} {
		conn.Produce(topic, data)
		conn.Fetch(topic, int64(offset))
	}

	metrics := get(t, broker, "/metrics")
	for series, want := range map[string]int{
		`penstock_requests_total{operation="Produce",protocol="kafka"}`:    2,
		`penstock_produced_bytes_total{protocol="kafka"}`:                  len(large) + len(small),
		`penstock_fetched_bytes_total{method="sendfile",protocol="kafka"}`: len(large),
		`penstock_fetched_bytes_total{method="copy",protocol="kafka"}`:     len(small),
		`penstock_partitions`:         3,
		`penstock_offline_partitions`: 0,
	} {
		if line := fmt.Sprintf("\n%s %d\n", series, want); !strings.Contains(metrics, line) {
			t.Errorf("the metrics lack %q", line)
		}
	}
}
