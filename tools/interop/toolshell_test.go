//go:build interop

package interop

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// mainClasses are what Kafka's bin/kafka-*.sh scripts run, under org.apache.kafka.tools.
var mainClasses = map[string]string{
	"acls":                "AclCommand",
	"broker-api-versions": "BrokerApiVersionsCommand",
	"cluster":             "ClusterTool",
	"configs":             "ConfigCommand",
	"consumer-groups":     "consumer.group.ConsumerGroupCommand",
	"consumer-perf-test":  "ConsumerPerformance",
	"delete-records":      "DeleteRecordsCommand",
	"dump-log":            "DumpLogSegments",
	"features":            "FeatureCommand",
	"get-offsets":         "GetOffsetShell",
	"groups":              "GroupsCommand",
	"log-dirs":            "LogDirsCommand",
	"producer-perf-test":  "ProducerPerformance",
	"topics":              "TopicCommand",
	"transactions":        "TransactionsCommand",
}

// toolShell is the JVM of ToolShell.java.
type toolShell struct {
	jvm      *harness.Child
	commands io.Writer
	answers  *bufio.Reader
}

func startToolShell(t *testing.T) *toolShell {
	t.Helper()
	build(t, "apache")
	cmd := harness.Command(java(t, "apache/target/app.jar:"+kafkaClasspath(t), "io.penstock.interop.ToolShell")...)
	cmd.Stderr = os.Stderr
	commands, err := cmd.StdinPipe()
	fixture.Must(t, "make a pipe", err)
	answers, err := cmd.StdoutPipe()
	fixture.Must(t, "make a pipe", err)
	jvm, err := harness.StartChild(cmd)
	fixture.Must(t, "start the tools' JVM", err)
	t.Cleanup(jvm.Kill)
	return &toolShell{jvm, commands, bufio.NewReader(answers)}
}

func (s *toolShell) call(ctx context.Context, argv []string) (status int, output string, err error) {
	defer context.AfterFunc(ctx, s.jvm.Kill)()
	if _, err := fmt.Fprintln(s.commands, strings.Join(argv, "\t")); err != nil {
		return 0, "", err
	}
	var sizeBytes int
	if _, err := fmt.Fscanln(s.answers, &status, &sizeBytes); err != nil {
		return 0, "", fmt.Errorf("the tool hung or its JVM died: %w", err)
	}
	printed := make([]byte, sizeBytes)
	_, err = io.ReadFull(s.answers, printed)
	return status, string(printed), err
}

// operator runs Kafka's tools against the broker of one test.
type operator struct {
	t      *testing.T
	shell  *toolShell
	broker *harness.Process
}

// run takes a tool's name and arguments, with "@" for the flag that names the
// broker. The tool must succeed, and print a match of each pattern. In a
// pattern, a space stands for any run of blanks.
func (o operator) run(command string, patterns ...string) string {
	o.t.Helper()
	return o.runExpecting(0, command, patterns...)
}

// fail is run for a command that must exit with status 1.
func (o operator) fail(command string, patterns ...string) {
	o.t.Helper()
	o.runExpecting(1, command, patterns...)
}

func (o operator) runExpecting(wantStatus int, command string, patterns ...string) string {
	o.t.Helper()
	argv := strings.Fields(strings.Replace(command, "@", "--bootstrap-server "+o.broker.KafkaAddr, 1))
	argv[0] = "org.apache.kafka.tools." + mainClasses[argv[0]]
	status, output, err := o.shell.call(fixture.Context(o.t), argv)
	fixture.Must(o.t, command, err)
	if status != wantStatus {
		o.t.Errorf("%s: exit status %d, want %d:\n%.4000s", command, status, wantStatus, output)
		return output
	}
	for _, pattern := range patterns {
		if !matches(output, pattern) {
			o.t.Errorf("%s: nothing matches %s in:\n%.4000s", command, pattern, output)
		}
	}
	return output
}

// without checks that nothing in a tool's output matches pattern.
func (o operator) without(pattern, output string) {
	o.t.Helper()
	if matches(output, pattern) {
		o.t.Errorf("something matches %s in:\n%.4000s", pattern, output)
	}
}

func matches(output, pattern string) bool {
	return regexp.MustCompile("(?m)" + strings.ReplaceAll(pattern, " ", `[ \t]+`)).MatchString(output)
}

// file writes text to a temporary file and returns its path.
func (o operator) file(text string) string {
	path := filepath.Join(o.t.TempDir(), "input")
	fixture.Must(o.t, "write a file", os.WriteFile(path, []byte(text), 0o600))
	return path
}
