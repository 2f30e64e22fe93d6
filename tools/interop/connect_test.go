//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// workerSettings takes the addresses of the broker and of the REST listener.
const workerSettings = `
bootstrap.servers=%s
listeners=http://%s
group.id=workers
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
config.storage.replication.factor=-1
offset.storage.replication.factor=-1
status.storage.replication.factor=-1
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
exactly.once.source.support=enabled
consumer.isolation.level=read_committed
offset.flush.interval.ms=500
plugin.discovery=service_load
scheduled.rebalance.max.delay.ms=0
`

// A source connector copies a file to a topic, and a sink connector copies that to another file.
func TestConnectDistributed(t *testing.T) {
	t.Parallel()
	jars := classpath(t, "apache")
	broker := startBroker(t)
	restAddr, err := harness.FreeAddr()
	fixture.Must(t, "find a port", err)
	dir := t.TempDir()
	settingsPath, sourcePath, sinkPath := filepath.Join(dir, "worker.properties"), filepath.Join(dir, "source"), filepath.Join(dir, "sink")
	fixture.Must(t, "write settings", os.WriteFile(settingsPath, fmt.Appendf(nil, workerSettings, broker.KafkaAddr, restAddr), 0o600))
	source, err := os.Create(sourcePath)
	fixture.Must(t, "create the source", err)
	defer source.Close()

	start := func() *service {
		return startService(t, java(t, jars, "org.apache.kafka.connect.cli.ConnectDistributed", settingsPath)...)
	}
	var want []record
	var wantText strings.Builder
	copyRound := func(worker *service, name string) {
		written := wantText.Len()
		for i := range recordsPerRound {
			line := fmt.Sprintf("line %d of round %s", i, name)
			want = append(want, record{value: line})
			wantText.WriteString(line + "\n")
		}
		_, err := source.WriteString(wantText.String()[written:])
		fixture.Must(t, "write the source", err)
		worker.await("the end of round "+name, func() error {
			got, err := os.ReadFile(sinkPath)
			if err != nil || len(got) < wantText.Len() {
				return errors.Join(err, fmt.Errorf("the sink has %d of %d bytes", len(got), wantText.Len()))
			}
			return nil
		})
		// A sink repeats what it has not committed.
		worker.await("the sink's commit", func() error { return sinkHasCommitted(t, broker) })
	}

	worker := start()
	create := func(name string, settings map[string]string) {
		worker.await("creating the "+name, func() error {
			_, err := callREST(t, http.MethodPut, restAddr, name+"/config", settings)
			return err
		})
	}
	fixture.CreateTopic(t, broker, topic, 1, nil)
	create("source", map[string]string{"connector.class": "LineSource", "file": sourcePath, "topic": topic, "exactly.once.support": "required"})
	create("sink", map[string]string{"connector.class": "LineSink", "file": sinkPath, "topics": topic})
	copyRound(worker, "first")

	t.Log("the worker lives through a kill of the broker")
	killAndRestart(t, broker)
	copyRound(worker, "second")

	t.Log("a new worker finds the connectors and their offsets in the broker")
	worker.stop()
	killAndRestart(t, broker)
	worker = start()
	copyRound(worker, "third")
	for path, wantAnswer := range map[string]string{
		"source/status":  `"tasks":[{"id":0,"state":"RUNNING"`,
		"sink/status":    `"tasks":[{"id":0,"state":"RUNNING"`,
		"source/offsets": fmt.Sprintf(`"offset":{"lines":%d}`, len(want)),
	} {
		worker.await(path, func() error {
			answer, err := callREST(t, http.MethodGet, restAddr, path, nil)
			if err == nil && !strings.Contains(answer, wantAnswer) {
				err = fmt.Errorf("the answer is %s, want %s in it", answer, wantAnswer)
			}
			return err
		})
	}
	worker.stop()

	expectByKey(t, fromFranzAll(fixture.ReadCommitted(t, broker, topic)), want)
	got, err := os.ReadFile(sinkPath)
	fixture.Must(t, "read the sink", err)
	if string(got) != wantText.String() {
		t.Errorf("the sink's %d bytes differ from the source's %d", len(got), wantText.Len())
	}
}

// sinkHasCommitted returns nil if the sink's commit lies past the last record.
func sinkHasCommitted(t *testing.T, broker *harness.Process) error {
	records := fixture.ReadCommitted(t, broker, topic)
	client := fixture.Client(t, broker)
	defer client.Close()
	commits, err := kadm.NewClient(client).FetchOffsets(fixture.Context(t), "connect-sink")
	if commit, _ := commits.Lookup(topic, 0); err == nil && commit.At <= records[len(records)-1].Offset {
		err = fmt.Errorf("it has committed offset %d only", commit.At)
	}
	return err
}

// callREST sends a request for a path under /connectors/ and returns the answer.
func callREST(t *testing.T, method, addr, path string, body map[string]string) (string, error) {
	var encoded bytes.Buffer
	if body != nil {
		fixture.Must(t, "encode a request", json.NewEncoder(&encoded).Encode(body))
	}
	request, err := http.NewRequestWithContext(fixture.Context(t), method, "http://"+addr+"/connectors/"+path, &encoded)
	fixture.Must(t, "make a request", err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s", response.Status, answer)
	}
	return string(answer), err
}
