package monitoring

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/manualtest"
	"github.com/penstock-broker/penstock/internal/peer"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	fixture.Must(t, "read", err)
	return string(content)
}

// usedBroker has had enough traffic to serve every metric. Each call of more repeats some.
func usedBroker(t *testing.T) (broker *brokertest.Broker, more func()) {
	// A lone broker has no series for replicas, and one without TLS none for certificates.
	cluster, id := brokertest.NewCluster(t, 1, nil), certstest.NewAuthority(t).Issue("broker", "127.0.0.1")
	broker = cluster.Broker(1)
	broker.Options.Cluster.Security = peer.Security{CertFile: id.CertFile, KeyFile: id.KeyFile, CAFile: id.CAFile}
	cluster.Start(broker)
	topic, conn := broker.CreateTopic(1, "flush.messages", "1"), broker.Dial()
	more = func() {
		conn.Append(topic, "a")
		conn.ListOffset(brokertest.Topic{Name: "missing"}, 1, -1)
	}
	more()
	offsets := kadm.OffsetsList{{Topic: topic.Name}}.Offsets()
	fixture.Must(t, "commit", kadm.NewClient(broker.Client()).CommitAllOffsets(t.Context(), "group", offsets))
	return broker, more
}

type family struct {
	kind, help string
	labels     []string
}

var labelName = regexp.MustCompile(`(\w+)(?:=~?|![=~])"`)

func served(t *testing.T) map[string]*family {
	broker, _ := usedBroker(t)
	families := map[string]*family{}
	var last *family
	for line := range strings.Lines(string(broker.Metrics())) {
		switch words := strings.SplitN(strings.TrimSpace(line), " ", 4); words[1] {
		case "HELP":
			last = &family{help: words[3]}
			families[words[2]] = last
		case "TYPE":
			last.kind = words[3]
		default:
			for _, label := range labelName.FindAllStringSubmatch(line, -1) {
				if label[1] != "le" && !slices.Contains(last.labels, label[1]) {
					last.labels = append(last.labels, label[1])
				}
			}
		}
	}
	return families
}

type alert struct{ name, expression, wait, severity, summary string }

func alerts(t *testing.T) (all []alert) {
	rules := read(t, "alerts.yml")
	rule := regexp.MustCompile(`(?s)- alert: (\w+)\s+expr: (?:\|-)?(.+?)\s+(?:for: (\w+)\s+)?labels: \{severity: (\w+)\}\s+annotations:\s+summary: "(.+?)"\n`)
	for _, found := range rule.FindAllStringSubmatch(rules, -1) {
		all = append(all, alert{found[1], found[2], found[3], found[4], found[5]})
	}
	if want := strings.Count(rules, "alert:"); len(all) != want || want == 0 {
		t.Fatalf("%d of %d rules are written in the usual form", len(all), want)
	}
	return all
}

type query struct{ Expr, LegendFormat string }

// dashboardQueries returns each panel's queries by its title.
func dashboardQueries(t *testing.T) map[string][]query {
	var dashboard struct {
		Panels []struct {
			Title, Type string
			Targets     []query
		}
	}
	fixture.Must(t, "parse the dashboard", json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	queries := map[string][]query{}
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" {
			if len(panel.Targets) == 0 || queries[panel.Title] != nil {
				t.Errorf("the panel %q has no query, or another's title", panel.Title)
			}
			queries[panel.Title] = panel.Targets
		}
	}
	return queries
}

func TestEveryMetricAndLabelThatIsNamedIsServed(t *testing.T) {
	families := served(t)
	metricName := regexp.MustCompile(`\b(?:penstock|process|go)_\w+`)
	grouping := regexp.MustCompile(`(?:by|on) \(([^)]*)\)`)
	placeholder := regexp.MustCompile(`\{\{(?: \$labels\.)?(\w+)`)
	check := func(where, expression, text string) {
		known := []string{"job", "instance"}
		names := metricName.FindAllString(expression, -1)
		for _, name := range names {
			if base, bucket := strings.CutSuffix(name, "_bucket"); bucket && families[base] != nil && families[base].kind == "histogram" {
				name, known = base, append(known, "le")
			}
			if families[name] == nil {
				t.Errorf("%s names %s, which is not served", where, name)
				return
			}
			known = append(known, families[name].labels...)
		}
		used := slices.Concat(labelName.FindAllStringSubmatch(expression, -1), grouping.FindAllStringSubmatch(expression, -1), placeholder.FindAllStringSubmatch(text, -1))
		for _, found := range used {
			for label := range strings.SplitSeq(found[1], ", ") {
				if !slices.Contains(known, label) {
					t.Errorf("%s uses the label %s, which %v lack", where, label, names)
				}
			}
		}
	}
	for _, a := range alerts(t) {
		check(a.name, a.expression, a.summary)
	}
	for title, queries := range dashboardQueries(t) {
		for _, q := range queries {
			check(title, q.Expr, q.LegendFormat)
		}
	}
	for _, name := range metricName.FindAllString(read(t, "dashboard.json"), -1) {
		check("the dashboard", name, "") // its variables too
	}
}

func TestTheManualListsWhatIsServed(t *testing.T) {
	families := served(t)
	metrics := "| `penstock_`… | Type | Labels | Meaning |\n|---|---|---|---|\n"
	for _, name := range slices.Sorted(maps.Keys(families)) {
		if short, ours := strings.CutPrefix(name, "penstock_"); ours {
			f := families[name]
			metrics += fmt.Sprintf("| `%s` | %s | %s | %s |\n", short, f.kind, strings.Join(f.labels, ", "), f.help)
		}
	}
	rules := "| `Penstock`… | Severity | After | Says |\n|---|---|---|---|\n"
	placeholder := regexp.MustCompile(`\{\{ \$labels\.(\w+) \}\}`)
	for _, a := range alerts(t) {
		rules += fmt.Sprintf("| `%s` | %s | %s | %s |\n", strings.TrimPrefix(a.name, "Penstock"), a.severity, a.wait, placeholder.ReplaceAllString(a.summary, "*$1*"))
	}
	manualtest.Check(t, "../../docs/monitoring.md", "./tools/monitoring", map[string]string{"metrics": metrics, "alerts": rules})
}
