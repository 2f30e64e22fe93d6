package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil && os.Getenv("PENSTOCK_TEST_REQUIRE_PROMETHEUS") == "1" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
}

func TestEachAlertFiresOnItsFaultOnly(t *testing.T) {
	cases := read(t, "alerts_test.yml")
	for _, a := range alerts(t) {
		if !strings.Contains(cases, "alertname: "+a.name+"\n") {
			t.Errorf("%s has no test", a.name)
		}
	}
	need(t, "promtool")
	_, _, err := harness.Run(fixture.Context(t), harness.Command("promtool", "test", "rules", "alerts_test.yml"))
	fixture.Must(t, "promtool", err)
}

func TestPromtoolFindsNoFaultInTheMetrics(t *testing.T) {
	need(t, "promtool")
	broker, _ := usedBroker(t)
	lint := harness.Command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(string(broker.Metrics()))
	_, _, err := harness.Run(fixture.Context(t), lint)
	fixture.Must(t, "promtool", err)
}

// startPrometheus scrapes a broker five times a second, and returns the address to query.
func startPrometheus(t *testing.T, adminAddr string) string {
	need(t, "prometheus")
	dir := t.TempDir()
	settings := fmt.Sprintf("scrape_configs: [{job_name: penstock, scrape_interval: 200ms, static_configs: [{targets: ['%s']}]}]", adminAddr)
	fixture.Must(t, "configure", os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(settings), 0o600))
	address, err := harness.FreeAddr()
	fixture.Must(t, "find a port", err)
	child, err := harness.StartChild(harness.Command("prometheus", "--config.file="+dir+"/prometheus.yml", "--storage.tsdb.path="+dir, "--web.listen-address="+address))
	fixture.Must(t, "start Prometheus", err)
	t.Cleanup(child.Kill)
	return address
}

func TestEveryPanelShowsData(t *testing.T) {
	broker, more := usedBroker(t)
	prometheus := startPrometheus(t, broker.AdminAddr)
	variables := strings.NewReplacer("$job", "penstock", "$instance", ".*", "$__rate_interval", "1m")
	for title, queries := range dashboardQueries(t) {
		for _, q := range queries {
			fixture.Eventually(t, "the panel "+title+" shows data", func() error {
				more()
				return hasData(prometheus, variables.Replace(q.Expr))
			})
		}
	}
}

func hasData(prometheus, expression string) error {
	response, err := http.PostForm("http://"+prometheus+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []struct{ Value [2]any } }
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	for _, series := range answer.Data.Result {
		if series.Value[1] != "NaN" {
			return nil
		}
	}
	return errors.Join(err, fmt.Errorf("%s gives nothing: %s %s", expression, response.Status, answer.Error))
}
