package profile

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/penstock-broker/penstock/internal/profile/report"
)

const (
	latencyMetric      = "penstock_request_duration_seconds"
	defaultAdminListen = "127.0.0.1:9292"
	scrapeTimeout      = 5 * time.Second
	maxScrapeBytes     = 64 << 20
)

// metricsSource stands in for the markers with the broker's own metrics, which
// have each operation's whole time, in coarse buckets.
type metricsSource struct {
	url           string
	tls           *tls.Config
	first, latest map[operationKey]*dto.Histogram
	lastRead      time.Duration
	timelines     map[operationKey][]report.Interval
}

type operationKey struct{ protocol, name string }

func openMetrics(ctx context.Context, broker *process, o Options) (*metricsSource, error) {
	address := cmp.Or(o.AdminAddr, broker.flag("admin-listen", defaultAdminListen))
	host, port, err := net.SplitHostPort(address)
	if err != nil || port == "0" {
		return nil, fmt.Errorf("its admin address is %q", address)
	}
	if o.AdminAddr == "" && !sharesNetwork(broker) {
		return nil, fmt.Errorf("its admin address, %s, is in another network namespace", address)
	}
	if ip := net.ParseIP(host); host == "" || ip != nil && ip.IsUnspecified() {
		host = "localhost"
	}
	scheme := "http://"
	if o.AdminTLS != nil {
		scheme = "https://"
	}
	s := &metricsSource{url: scheme + net.JoinHostPort(host, port) + "/metrics", tls: o.AdminTLS, timelines: map[operationKey][]report.Interval{}}
	s.first, err = s.scrape(ctx)
	s.latest = s.first
	return s, err
}

// sharesNetwork keeps another broker at the same address from being taken for
// this one. Anybody may look at these files, and each namespace has its own.
func sharesNetwork(broker *process) bool {
	theirs, theirErr := os.Stat(filepath.Join(broker.dir, "net", "dev"))
	ours, ourErr := os.Stat(filepath.Join(procRoot, "self", "net", "dev"))
	return theirErr != nil || ourErr != nil || os.SameFile(theirs, ours)
}

func (s *metricsSource) scrape(ctx context.Context) (map[operationKey]*dto.Histogram, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return nil, err
	}
	// Without the environment's proxy, as the broker is on this machine.
	response, err := (&http.Transport{DisableKeepAlives: true, DisableCompression: true, TLSClientConfig: s.tls}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", s.url, response.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(io.LimitReader(response.Body, maxScrapeBytes))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.url, err)
	}
	histograms := map[operationKey]*dto.Histogram{}
	for _, metric := range families[latencyMetric].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		histograms[operationKey{labels["protocol"], labels["operation"]}] = metric.GetHistogram()
	}
	return histograms, nil
}

func (s *metricsSource) read(r *report.Report) error {
	previous := s.latest
	if scraped, err := s.scrape(context.Background()); err == nil {
		s.latest = scraped
	} else {
		r.Unavailable = append(r.Unavailable, report.Gap{What: "The latest counts and latencies", Why: err.Error(), Remedy: "see the broker's log"})
	}
	for key, now := range s.latest {
		buckets := scrapedSince(s.first[key], now)
		if len(buckets) == 0 {
			continue
		}
		s.timelines[key] = report.AppendInterval(s.timelines[key], report.Interval{From: s.lastRead, To: r.Duration, Buckets: scrapedSince(previous[key], now)})
		total := report.Summarize(buckets, seconds(now.GetSampleSum()-s.first[key].GetSampleSum()), 0)
		r.Operations = append(r.Operations, report.Operation{Protocol: key.protocol, Name: key.name, Requests: total.Count, Total: total, Timeline: s.timelines[key]})
	}
	s.lastRead = r.Duration
	r.Method.Resolution, r.Method.BucketPercent = 10*time.Microsecond, 150
	return nil
}

func seconds(s float64) time.Duration { return time.Duration(math.Round(s * float64(time.Second))) }

// scrapedSince returns the buckets that have grown, by how much. before may be nil.
func scrapedSince(before, now *dto.Histogram) (buckets []report.Bucket) {
	var from time.Duration
	var below uint64
	for i, bucket := range now.GetBucket() {
		to, count := 2*from, bucket.GetCumulativeCount()
		if bound := bucket.GetUpperBound(); !math.IsInf(bound, 1) {
			to = seconds(bound)
		}
		if earlier := before.GetBucket(); i < len(earlier) {
			count -= min(earlier[i].GetCumulativeCount(), count)
		}
		if count > below {
			buckets, below = append(buckets, report.Bucket{From: from, To: to, Count: count - below}), count
		}
		from = to
	}
	return buckets
}
