//go:build soak

package soak

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

var duration = flag.Duration("duration", 30*time.Minute, "how long to run, with the warm-up")

const (
	// leastWarmUp lets the first offsets expire, which takes a minute at the least.
	leastWarmUp  = 90 * time.Second
	samplesInRun = 180
)

// settings make whatever a broker keeps on purpose expire within the warm-up.
var settings = map[string]string{
	"auto.create.topics.enable":                                   "false",
	"log.retention.check.interval.ms":                             "500",
	"log.cleaner.backoff.ms":                                      "500",
	"log.cleaner.delete.retention.ms":                             "5000",
	"producer.id.expiration.ms":                                   "30000",
	"transactional.id.expiration.ms":                              "30000",
	"transaction.remove.expired.transaction.cleanup.interval.ms":  "1000",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
	"transaction.state.log.num.partitions":                        "2",
	"transaction.state.log.segment.bytes":                         "1048576",
	"offsets.retention.minutes":                                   "1",
	"offsets.retention.check.interval.ms":                         "1000",
	"offsets.topic.num.partitions":                                "2",
	"offsets.topic.segment.bytes":                                 "1048576",
	"group.consumer.min.session.timeout.ms":                       "6000",
	"group.consumer.session.timeout.ms":                           "6000",
	"group.consumer.min.heartbeat.interval.ms":                    "200",
	"group.consumer.heartbeat.interval.ms":                        "200",
	"group.consumer.assignment.interval.ms":                       "0",
}

func TestSoak(t *testing.T) {
	for _, v := range soak(t, "") {
		if v.grew() {
			t.Errorf("%s kept growing", v.name)
		}
	}
}

func TestPlantedLeaksAreFound(t *testing.T) {
	dir := t.TempDir()
	root, err := filepath.Abs("../..")
	fixture.Must(t, "find the module", err)
	overlay, _ := json.Marshal(map[string]any{"Replace": map[string]string{root + "/cmd/penstock/leak.go": root + "/tools/soak/testdata/leak.go"}})
	fixture.Must(t, "write the overlay", os.WriteFile(dir+"/overlay.json", overlay, 0o600))
	fixture.Must(t, "build", harness.BuildPenstockAt(t.Context(), dir+"/penstock", "-overlay", dir+"/overlay.json"))
	for _, v := range soak(t, dir+"/penstock") {
		if !v.grew() {
			t.Errorf("the leak of %s was missed", v.name)
		}
	}
}

// soak runs a binary, by default this checkout's, and returns a verdict on each measure.
func soak(t *testing.T, binary string) []verdict {
	warmUp := max(leastWarmUp, *duration/4)
	if *duration < 2*leastWarmUp {
		t.Fatalf("-duration is %v and must be at least %v", *duration, 2*leastWarmUp)
	}
	r := newRig(t, binary)
	evidence, err := os.MkdirTemp("", "penstock-soak") //nolint:usetesting // it outlives a test that fails
	fixture.Must(t, "make a directory", err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the samples and profiles are in %s; compare with: go tool pprof -top -base heap-warm heap-end", evidence)
		} else {
			_ = os.RemoveAll(evidence)
		}
	})
	table, err := os.Create(filepath.Join(evidence, "samples.txt"))
	fixture.Must(t, "make a file", err)
	defer table.Close()

	ctx, stop := context.WithTimeout(t.Context(), *duration)
	finish := r.churn(ctx, stop)
	defer finish()
	var samples []sample
	ticker := time.NewTicker(*duration / samplesInRun)
	defer ticker.Stop()
	for began, count := time.Now(), 0; ctx.Err() == nil; count++ {
		s, err := r.sample()
		fixture.Must(t, "sample the broker", err)
		line := fmt.Sprintf("%6.0f s: %.1f MiB resident, %.1f MiB of heap, %.0f goroutines, %.0f descriptors, %.0f mappings",
			time.Since(began).Seconds(), s[residentMemory]/mebibyte, s[liveHeap]/mebibyte, s[goroutines], s[descriptors], s[mappings])
		if _, _ = fmt.Fprintln(table, line); count%10 == 0 {
			t.Log(line)
		}
		if time.Since(began) >= warmUp {
			if samples = append(samples, s); len(samples) == 1 {
				r.saveProfiles(evidence, "warm")
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	r.saveProfiles(evidence, "end")
	finish()
	if t.Failed() {
		t.FailNow()
	}
	fixture.Must(t, "stop the broker", r.broker.Stop())

	verdicts, err := judge(samples)
	fixture.Must(t, "judge", err)
	t.Logf("in each third of the %v after the warm-up:", *duration-warmUp)
	for _, v := range verdicts {
		t.Log(v)
	}
	return verdicts
}

func (r *rig) sample() (sample, error) {
	// A collection first, so that the heap is what is live.
	if err := r.get("/debug/pprof/heap?gc=1", func(io.Reader) error { return nil }); err != nil {
		return sample{}, err
	}
	var s sample
	err := r.get("/metrics", func(body io.Reader) error {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(body)
		for m, name := range map[int]string{liveHeap: "go_memstats_heap_alloc_bytes", goroutines: "go_goroutines"} {
			for _, metric := range families[name].GetMetric() {
				s[m] = metric.GetGauge().GetValue()
			}
		}
		return err
	})
	if err != nil {
		return s, err
	}
	process, err := procfs.NewProc(r.broker.PID())
	if err != nil {
		return s, err
	}
	status, statusErr := process.NewStatus()
	open, openErr := process.FileDescriptorsLen()
	mapped, mappedErr := process.ProcMaps()
	s[residentMemory], s[descriptors], s[mappings] = float64(status.RssAnon), float64(open), float64(len(mapped))
	return s, errors.Join(statusErr, openErr, mappedErr)
}

func (r *rig) get(path string, read func(io.Reader) error) error {
	response, err := (&http.Client{Timeout: time.Minute}).Get("http://" + r.broker.AdminAddr + path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	return read(response.Body)
}

// saveProfiles keeps what shows where a leak is.
func (r *rig) saveProfiles(dir, moment string) {
	save := func(name string, content []byte, err error) error {
		return errors.Join(err, os.WriteFile(filepath.Join(dir, name+"-"+moment), content, 0o600))
	}
	for name, path := range map[string]string{"heap": "heap?gc=1", "goroutines": "goroutine?debug=1"} {
		fixture.Must(r.t, "save a profile", r.get("/debug/pprof/"+path, func(body io.Reader) error {
			content, err := io.ReadAll(body)
			return save(name, content, err)
		}))
	}
	mapped, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", r.broker.PID()))
	fixture.Must(r.t, "save the mappings", save("mappings", mapped, err))
	open, _ := harness.Command("ls", "-l", fmt.Sprintf("/proc/%d/fd", r.broker.PID())).Output() // some close meanwhile
	fixture.Must(r.t, "save the descriptors", save("descriptors", open, nil))
}
