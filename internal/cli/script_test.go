package cli_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"penstock": func() {
		root := &cobra.Command{Use: "penstock"}
		root.AddCommand(cli.Commands()...)
		os.Exit(cli.Execute(root))
	}})
}

type brokerKey struct{}

// Each script runs over each protocol, with $OTHER and $OTHER_BROKER naming
// the other, and $T and $G a topic and a group name of its own.
// Those that do not need a Penstock also run against Apache Kafka: see brokertest.
func TestScripts(t *testing.T) {
	runScripts(t, "testdata", func(t testing.TB, _ *testscript.Env) []*brokertest.Broker {
		return []*brokertest.Broker{brokertest.Start(t)}
	})
}

// runScripts gives each script in dir the brokers that setUp returns, and the first one's address for the other protocol.
func runScripts(t *testing.T, dir string, setUp func(testing.TB, *testscript.Env) []*brokertest.Broker) {
	for protocol, other := range map[string]string{"native": "kafka", "kafka": "native"} {
		t.Run(protocol, func(t *testing.T) {
			if protocol == "native" && brokertest.OnKafka() {
				t.Skip("Kafka has no native port")
			}
			testscript.Run(t, testscript.Params{
				Dir: dir, RequireExplicitExec: true,
				Condition: func(name string) (bool, error) {
					holds, known := map[string]bool{"apache": brokertest.OnKafka(), "native": protocol == "native"}[name]
					if !known {
						return false, fmt.Errorf("unknown condition %s", name)
					}
					return holds, nil
				},
				Setup: func(env *testscript.Env) error {
					brokers := setUp(env.T().(testing.TB), env)
					b, addresses := brokers[0], map[string]string{"native": brokers[0].NativeAddr, "kafka": brokers[0].KafkaAddr}
					for _, more := range brokers[1:] {
						addresses[protocol] += "," + map[string]string{"native": more.NativeAddr, "kafka": more.KafkaAddr}[protocol]
					}
					env.Values[brokerKey{}] = b
					env.Vars = append(env.Vars,
						"PENSTOCK_PROTOCOL="+protocol, "PENSTOCK_BROKER="+addresses[protocol], "OTHER="+other, "OTHER_BROKER="+addresses[other],
						"SOCKET="+b.NativeSocket, "DATA="+b.DataDir, "T="+brokertest.UniqueName("topic"), "G="+brokertest.UniqueName("group"),
						"GUARDED="+env.Getenv("GUARDED_"+protocol), "GORACE=atexit_sleep_ms=0")
					return nil
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"status": status, "until": until, "bytes": writeBytes, "terminal": onTerminal, "transact": transact,
					"member": joinAsMember, "broker": controlBroker, "cluster": controlCluster, "typing": typing,
				},
			})
		})
	}
}

func brokerOf(ts *testscript.TestScript) *brokertest.Broker {
	return ts.Value(brokerKey{}).(*brokertest.Broker)
}

// status CODE ARGS... runs penstock and checks how it exits.
func status(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec("penstock", args[1:]...)); ok {
		code = exit.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit status %d, want %s", code, args[0])
	}
}

// until PATTERN COMMAND... repeats a command until its output matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(brokertest.Timeout); ; time.Sleep(20 * time.Millisecond) {
		if _ = ts.Exec(args[1], args[2:]...); pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("the output never matched")
		}
	}
}

// bytes FILE PIECE... writes pieces with Go's escapes. One of the form N*TEXT is repeated.
func writeBytes(ts *testscript.TestScript, _ bool, args []string) {
	var content strings.Builder
	for _, piece := range args[1:] {
		count := 1
		if prefix, rest, found := strings.Cut(piece, "*"); found {
			count, _ = strconv.Atoi(prefix)
			piece = rest
		}
		text, err := strconv.Unquote(`"` + strings.ReplaceAll(piece, `"`, `\"`) + `"`)
		ts.Check(err)
		content.WriteString(strings.Repeat(text, count))
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(content.String()), 0o600))
}

// terminal ARGS... runs penstock with a terminal as its standard output, and gives what appeared there.
func onTerminal(ts *testscript.TestScript, _ bool, args []string) {
	screen, device := openTerminal(ts)
	defer screen.Close()
	cmd := exec.Command("penstock", append(args, "--broker", ts.Getenv("PENSTOCK_BROKER"), "--protocol", ts.Getenv("PENSTOCK_PROTOCOL"))...)
	cmd.Stdout, cmd.Stderr = device, ts.Stderr()
	ts.Check(cmd.Start())
	ts.Check(device.Close())
	shown, _ := io.ReadAll(screen) // ends with EIO once the command has exited
	ts.Check(cmd.Wait())
	_, _ = io.WriteString(ts.Stdout(), strings.ReplaceAll(string(shown), "\r\n", "\n"))
}

// transact commit|abort|open TOPIC VALUE writes one record in a transaction.
func transact(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), brokertest.Timeout)
	defer cancel()
	client := brokerOf(ts).Client(kgo.TransactionalID(brokertest.UniqueName("txn")))
	ts.Check(client.BeginTransaction())
	ts.Check(client.ProduceSync(ctx, &kgo.Record{Topic: args[1], Value: []byte(args[2])}).FirstErr())
	if args[0] != "open" {
		ts.Check(client.EndTransaction(ctx, args[0] == "commit"))
	}
}

// member GROUP TOPIC keeps a member in a group of KIP-848 until the script ends.
func joinAsMember(ts *testscript.TestScript, _ bool, args []string) {
	brokerOf(ts).Client(kgo.ConsumerGroup(args[0]), kgo.ConsumeTopics(args[1]), kgo.ServerSideBalancer(), kgo.DisableAutoCommit())
}

// broker stop|restart
func controlBroker(ts *testscript.TestScript, _ bool, args []string) {
	if args[0] == "stop" {
		brokerOf(ts).Stop()
	} else {
		brokerOf(ts).Restart()
	}
}
