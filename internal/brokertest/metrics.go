package brokertest

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// Metrics is one scrape, in Prometheus's text format.
type Metrics string

// Scrape reads the metrics on an admin port.
func Scrape(t testing.TB, adminAddr string) Metrics {
	t.Helper()
	response, err := (&http.Client{Timeout: Timeout}).Get("http://" + adminAddr + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("a scrape gives %s, %v: %.1000s", response.Status, err, body)
	}
	return Metrics(body)
}

// Metrics scrapes the broker.
func (b *Broker) Metrics() Metrics {
	b.t.Helper()
	return Scrape(b.t, b.AdminAddr)
}

// Sum adds up the series that match a selector such as `name a="x" b="y"`, and
// counts them. The name goes without "penstock_".
func (m Metrics) Sum(selector string) (sum float64, series int) {
	words := strings.Fields(selector)
lines:
	for line := range strings.Lines(string(m)) {
		rest, named := strings.CutPrefix(line, "penstock_"+words[0])
		if !named || rest[0] != '{' && rest[0] != ' ' {
			continue
		}
		for _, label := range words[1:] {
			if !strings.Contains(rest, label) {
				continue lines
			}
		}
		value, _ := strconv.ParseFloat(strings.TrimSpace(rest[strings.LastIndexByte(rest, ' '):]), 64)
		sum, series = sum+value, series+1
	}
	return sum, series
}

// AwaitMetrics waits until each selector, as in Sum, matches series with the given sum.
func AwaitMetrics(t testing.TB, scrape func() Metrics, want map[string]int) {
	t.Helper()
	var wrong []string
	defer func() {
		for _, line := range wrong {
			t.Error(line)
		}
	}()
	Eventually(t, "the metrics are as expected", func() bool {
		metrics := scrape()
		wrong = nil
		for selector, value := range want {
			if sum, series := metrics.Sum(selector); series == 0 || sum != float64(value) {
				wrong = append(wrong, fmt.Sprintf("%s is %v in %d series, want %d", selector, sum, series, value))
			}
		}
		return wrong == nil
	})
}
