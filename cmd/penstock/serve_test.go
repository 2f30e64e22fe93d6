package main

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/harness"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func awaitNotification(t *testing.T, systemd net.PacketConn, prefix string) {
	t.Helper()
	must(t, systemd.SetReadDeadline(time.Now().Add(time.Minute)))
	for message := make([]byte, 1024); ; {
		n, _, err := systemd.ReadFrom(message)
		if must(t, err); strings.HasPrefix(string(message[:n]), prefix) {
			return
		}
	}
}

func TestTheBinaryRunsFromASecuredFileAsSystemdWouldRunIt(t *testing.T) {
	binary, err := harness.BuildPenstock(t.Context())
	must(t, err)
	dir, authority := t.TempDir(), certstest.NewAuthority(t)
	first := authority.Issue("first", "127.0.0.1")
	must(t, os.WriteFile(filepath.Join(dir, "password"), []byte("hunter2\r\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "server.properties"), []byte("\ufeff"+strings.Join([]string{
		"# As Notepad saves it", `listeners = \`, "  SASL_SSL://127.0.0.1:0", "sasl.enabled.mechanisms: SCRAM-SHA-512",
		"ssl.keystore.location=" + first.StoreFile, "ssl.key.password=hunter2", "log.dirs=logs", "num.io.threads=8",
		"num.partitions=2", "log.retention.hours=2", "broker.rack=file",
		"penstock.native.listen=", "penstock.admin.listen=127.0.0.1:0", "penstock.first.user=admin", "penstock.first.password.file=password",
	}, "\r\n")), 0o600))
	systemd, err := net.ListenPacket("unixgram", filepath.Join(t.TempDir(), "n"))
	must(t, err)
	defer systemd.Close()
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	logged := func() string {
		text, err := os.ReadFile(log.Name())
		must(t, err)
		return string(text)
	}

	cmd := harness.Command(binary, "serve", "--config", "server.properties", "--set", "num.partitions=4", "--reactors", "1")
	cmd.Dir, cmd.Stderr = dir, log
	cmd.Env = []string{"NOTIFY_SOCKET=" + systemd.LocalAddr().String(), "PENSTOCK_NUM_PARTITIONS=3", "PENSTOCK_LOG_RETENTION_HOURS=3"}
	child, err := harness.StartChild(cmd)
	must(t, err)
	defer func() {
		if child.Kill(); t.Failed() {
			t.Log(logged())
		}
	}()
	awaitNotification(t, systemd, "READY=1")
	address := regexp.MustCompile(`kafka=SASL_SSL://(\S+)`).FindStringSubmatch(logged())[1]

	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.DialTLSConfig(authority.ClientConfig()),
		kgo.SASL(scram.Auth{User: "admin", Pass: "hunter2"}.AsSha512Mechanism()))
	must(t, err)
	defer client.Close()
	described, err := kadm.NewClient(client).DescribeBrokerConfigs(t.Context(), 1)
	must(t, err)
	values := map[string]string{}
	for _, c := range described[0].Configs {
		values[c.Key] = c.MaybeValue()
	}
	for name, want := range map[string]string{"num.partitions": "4", "log.retention.hours": "3", "broker.rack": "file", "ssl.key.password": ""} {
		if got, found := values[name]; !found || got != want {
			t.Errorf("%s is %q (found: %v), want %q", name, got, found, want)
		}
	}

	must(t, os.Rename(authority.Issue("second", "127.0.0.1").StoreFile, first.StoreFile))
	child.Signal(syscall.SIGHUP)
	brokertest.Eventually(t, "the signal is logged", func() bool { return strings.Contains(logged(), "reloading certificates") })
	conn, err := tls.Dial("tcp", address, authority.ClientConfig())
	must(t, err)
	if name := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; name != "second" {
		t.Errorf("the port still shows %s", name)
	}
	must(t, conn.Close())

	child.Signal(syscall.SIGTERM)
	awaitNotification(t, systemd, "STOPPING=1")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	state, err := child.Wait(ctx)
	_, missing := os.Stat(filepath.Join(dir, "logs", "penstock.json"))
	must(t, errors.Join(err, missing))
	if text := logged(); !state.Success() || strings.Contains(text, "hunter2") || strings.Count(text, "num.io.threads") != 1 {
		t.Errorf("want a clean exit, no secret and one notice; the exit was %v", state)
	}
}
