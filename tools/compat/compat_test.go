package compat

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

var newFixture = flag.String("new-fixture", "", "keep what TestGenerate makes, under this new name in testdata")

func TestReleasedFixtures(t *testing.T) {
	fixtures, opcodes := try(os.ReadDir("testdata")).or(t), map[string]bool{}
	for _, entry := range fixtures {
		dir := filepath.Join("testdata", entry.Name())
		t.Run(entry.Name(), func(t *testing.T) { check(t, dir) })
		for _, line := range readLines(t, dir, "native.txt") {
			if fields := strings.Fields(line); fields[0] == ">" || fields[0] == "<" {
				opcodes[fields[1]] = true
			}
		}
	}
	for _, op := range allOpcodes() {
		if !opcodes[fmt.Sprintf("%02x", byte(op))] {
			t.Errorf("no fixture has %v: add it to converse, and generate a new one", op)
		}
	}
}

// TestGenerate runs without the flag too, so that the generator works on the day that it is needed.
func TestGenerate(t *testing.T) {
	dir := t.TempDir()
	b := start(t, t.TempDir())
	b.fill()
	writeLines(t, dir, "contents.txt", b.describe())
	b.Kill()
	archive(t, b.DataDir, filepath.Join(dir, "killed.zip"))
	fixture.Must(t, "restart", b.Restart(t.Context()))
	fixture.Must(t, "stop", b.Stop())
	archive(t, b.DataDir, filepath.Join(dir, "stopped.zip"))
	writeLines(t, dir, "native.txt", record(startOn(t, filepath.Join(dir, "stopped.zip"))))

	if *newFixture != "" {
		if t.Run("check", func(t *testing.T) { check(t, dir) }) {
			fixture.Must(t, "keep the fixture", keep(dir, filepath.Join("testdata", *newFixture)))
		}
	}
}

func keep(from, to string) error {
	if err := os.Mkdir(to, 0o755); err != nil {
		return fmt.Errorf("%w; a fixture is never replaced", err)
	}
	return os.CopyFS(to, os.DirFS(from))
}

func TestAFixtureIsNeverReplaced(t *testing.T) {
	made, released := t.TempDir(), t.TempDir()
	writeLines(t, made, "contents.txt", []string{"new"})
	if err := keep(made, released); !errors.Is(err, fs.ErrExist) || len(try(os.ReadDir(released)).or(t)) > 0 {
		t.Fatalf("got %v, want a refusal that changes nothing", err)
	}
}

func check(t *testing.T, dir string) {
	for _, name := range []string{"killed", "stopped"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startOn(t, filepath.Join(dir, name+".zip"))
			b.wantContents(readLines(t, dir, "contents.txt"))
			b.wantUsersToLogIn()
			b.wantProducerRemembered()
			b.wantOpenTransactionToCommit()

			// What this version adds to the old files must last too.
			contents := b.describe()
			fixture.Must(t, "stop", b.Stop())
			_, _, err := harness.Run(fixture.Context(t), harness.Command(try(binaryPath()).or(t), "log", "verify", b.DataDir))
			fixture.Must(t, "verify", err)
			start(t, b.DataDir).wantContents(contents)
		})
	}
	t.Run("native", func(t *testing.T) {
		replay(startOn(t, filepath.Join(dir, "stopped.zip")), readLines(t, dir, "native.txt"))
	})
}

func (b *broker) wantContents(want description) {
	b.t.Helper()
	if differences := b.describe().differences(want); differences != nil {
		b.t.Fatalf("the broker lacks (-) or adds (+):\n%s", strings.Join(differences, "\n"))
	}
}

// wantUsersToLogIn also wants each to see only the topic that its ACL allows.
func (b *broker) wantUsersToLogIn() {
	for _, user := range []string{"early", "late"} {
		login := scram.Auth{User: user, Pass: password}
		for _, mechanism := range []sasl.Mechanism{plain.Auth{User: user, Pass: password}.AsMechanism(), login.AsSha256Mechanism(), login.AsSha512Mechanism()} {
			client := try(kgo.NewClient(kgo.SeedBrokers(b.saslAddr), kgo.SASL(mechanism))).or(b.t)
			topics, err := kadm.NewClient(client).ListTopics(fixture.Context(b.t))
			if client.Close(); err != nil || !slices.Equal(topics.Names(), []string{user}) {
				b.t.Errorf("%s by %s sees %v, with the error %v", user, mechanism.Name(), topics.Names(), err)
			}
		}
	}
}

func (b *broker) wantProducerRemembered() {
	old := try(fixture.Fetch(fixture.Context(b.t), b.Process, "records", 1)).or(b.t).Records[0].ProducerID
	for sequence := range int32(3) { // two repeats, and a new one
		if offset := b.produce("records", 1, nil, idempotentBatch(old, sequence)); offset != int64(sequence) {
			b.t.Errorf("sequence %d is at offset %d", sequence, offset)
		}
	}
	fresh := b.newProducer(nil).ProducerID
	for _, x := range try(b.admin.DescribeTransactions(fixture.Context(b.t))).or(b.t) {
		if used := max(old, x.ProducerID); fresh <= used {
			b.t.Errorf("the producer id %d is given out after %d", fresh, used)
		}
	}
}

func (b *broker) wantOpenTransactionToCommit() {
	t, ctx := b.t, fixture.Context(b.t)
	open := try(b.admin.DescribeTransactions(ctx, openTransactionID)).or(t)[openTransactionID]
	b.endTransaction(open.TxnID, open.ProducerID, open.ProducerEpoch, true)
	var values []string
	for _, r := range fixture.ReadCommitted(t, b.Process, "ledger") {
		values = append(values, string(r.Value))
	}
	if want := []string{"committed", "committed", "open", "open", "behind the open transaction"}; !slices.Equal(values, want) {
		t.Errorf("the ledger has %q, want %q", values, want)
	}
	if got := try(b.admin.FetchOffsets(ctx, openTransactionID)).or(t)["records"][0].At; got != offsetInTransaction {
		t.Errorf("the transaction's offset is %d, want %d", got, offsetInTransaction)
	}
}

func archive(t *testing.T, dir, path string) {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	fixture.Must(t, "pack "+dir, errors.Join(w.AddFS(os.DirFS(dir)), w.Close()))
	fixture.Must(t, "write "+path, os.WriteFile(path, packed.Bytes(), 0o644))
}

func writeLines(t *testing.T, dir, name string, lines []string) {
	fixture.Must(t, "write "+name, os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}

func readLines(t *testing.T, dir, name string) []string {
	return strings.FieldsFunc(string(try(os.ReadFile(filepath.Join(dir, name))).or(t)), func(r rune) bool { return r == '\n' || r == '\r' })
}
