package doctor

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/harness"
)

// brief is the patience of a check that is meant to run out of it.
const brief = 50 * time.Millisecond

func listen(t *testing.T, network, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// proxy passes what it is sent on to target.
func proxy(t *testing.T, target string) string {
	t.Helper()
	listener := listen(t, "tcp", "127.0.0.1:0")
	go func() {
		for {
			from, err := listener.Accept()
			if err != nil {
				return
			}
			if to, err := net.Dial("tcp", target); err == nil {
				_, _ = io.Copy(to, from)
				_ = to.Close()
			}
			_ = from.Close()
		}
	}()
	return listener.Addr().String()
}

func portsOf(t *testing.T, args ...string) *exam {
	t.Helper()
	e := rig(t, args...)
	e.checkPorts(t.Context())
	return e
}

func advertising(bound, told string) []string {
	return []string{"--set", "listeners=PLAINTEXT://" + bound, "--set", "advertised.listeners=PLAINTEXT://" + told}
}

func TestListeners(t *testing.T) {
	free, taken := freeAddr(t), listen(t, "tcp", "127.0.0.1:0").Addr().String()
	want(t, portsOf(t, "--kafka-listen", free), "listener", OK, "can bind "+free)
	want(t, portsOf(t, "--admin-listen", taken), "listener", Failure, "the admin port", fmt.Sprintf("process %d", os.Getpid()))
	want(t, portsOf(t, "--kafka-listen", "no-such-host.invalid:9092"), "listener", Failure, "no such host")
}

func TestOnlyAdvertisedAddressesGetAConnection(t *testing.T) {
	tcp, local := listen(t, "tcp", "127.0.0.1:0"), listen(t, "unix", fmt.Sprintf("@penstock-doctor-held-%d", os.Getpid()))
	e := portsOf(t, "--admin-listen", tcp.Addr().String(), "--native-listen", "unix:"+local.Addr().String())
	for _, held := range []net.Listener{tcp, local} {
		want(t, e, "listener", Failure, held.Addr().String(), fmt.Sprintf("process %d", os.Getpid()))
		// Connections are accepted in order, so the first must be this one.
		own, err := net.Dial(held.Addr().Network(), held.Addr().String())
		must(t, err)
		_, err = io.WriteString(own, "the test's own")
		must(t, errors.Join(err, own.Close()))
		first, err := held.Accept()
		must(t, err)
		if sent, _ := io.ReadAll(first); string(sent) != "the test's own" {
			t.Errorf("%s, which is not advertised, got a connection", held.Addr())
		}
		must(t, first.Close())
	}
}

func TestUnixSockets(t *testing.T) {
	t.Chdir(t.TempDir()) // for short paths
	listen(t, "unix", "taken")
	stale := listen(t, "unix", "stale").(*net.UnixListener)
	stale.SetUnlinkOnClose(false)
	must(t, errors.Join(stale.Close(), os.WriteFile("file", nil, 0o600)))
	for path, says := range map[string]string{
		"taken": "is taken by process", "file": "not a socket", "missing/socket": "needs missing to exist", strings.Repeat("x", 200): "over 107 bytes",
	} {
		want(t, portsOf(t, "--native-listen", "unix:"+path), "listener", Failure, says)
	}
	want(t, portsOf(t, "--native-listen", "unix:stale", "--native-listen", "unix:new"), "listener", OK, "unix:stale can be made")
	if left, _ := os.ReadDir("."); len(left) != 3 {
		t.Errorf("the directory now has %v", left)
	}
}

func TestAdvertisedAddressesWithNoBrokerRunning(t *testing.T) {
	bound := freeAddr(t)
	want(t, portsOf(t, advertising(bound, bound)...), "advertised", OK, bound)
	want(t, portsOf(t, advertising(bound, proxy(t, bound))...), "advertised", OK, "leads to it")
	want(t, portsOf(t, advertising(bound, freeAddr(t))...), "advertised", Failure, "connection refused", "leads to "+bound)
	want(t, portsOf(t, advertising(bound, "no-such-host.invalid:9092")...), "advertised", Failure, "does not resolve")
	want(t, portsOf(t, "--native-listen", bound, "--native-advertise", freeAddr(t)), "advertised", Failure, "--native-advertise")

	for _, other := range []string{"127.0.0.1:0", strings.Replace(bound, "127.0.0.1", "127.0.0.2", 1)} {
		e := rig(t, advertising(bound, listen(t, "tcp", other).Addr().String())...)
		e.patience = brief * 10
		e.checkPorts(t.Context())
		want(t, e, "advertised", Failure, "something other than this broker")
	}
}

func TestPortsInANetworkOfTheirOwn(t *testing.T) {
	requireRoot(t)
	for _, c := range []struct {
		args   []string
		alter  func() error
		check  string
		status Status
		says   string
	}{
		{advertising(":9092", "127.0.0.1:9092"), nil, "advertised", Warning, "means loopback"},
		{advertising(":9092", "127.0.0.1:9092"), nil, "exposure", Warning, "asks no client who it is"},
		{[]string{"--set", "listeners=SASL_PLAINTEXT://:9092", "--set", "advertised.listeners=SASL_PLAINTEXT://127.0.0.1:9092", "--set", "sasl.enabled.mechanisms=PLAIN"},
			nil, "exposure", Warning, "without TLS"},
		{append(advertising(":9092", "127.0.0.1:9092"), "--admin-listen", "127.0.0.1:9092"), nil, "listener", Failure, "both want port 9092"},
		{[]string{"--node-id", "1", "--peers", "1@127.0.0.1:9392", "--cluster-listen", ":9392", "--cluster-insecure"}, nil, "exposure", Warning, "act as a broker"},
		{[]string{"--admin-listen", "[::2]:9292"}, nil, "listener", Failure, "'ip address'"},
		{[]string{"--admin-listen", "127.0.0.1:80"}, unprivileged, "listener", Failure, "CAP_NET_BIND_SERVICE"},
		{advertising("127.0.0.1:9092", "127.0.0.1:9092"), refusing(unix.SYS_SENDTO, unix.EPERM), "advertised", Warning, "does not list its sockets"},
	} {
		e := rig(t, c.args...)
		onAlteredThread(t, func() error {
			if err := ownNetwork(); err != nil || c.alter == nil {
				return err
			}
			return c.alter()
		}, func() { e.checkPorts(t.Context()) })
		want(t, e, c.check, c.status, c.says)
	}
}

func TestBesideARunningBroker(t *testing.T) {
	identity := certstest.NewAuthority(t).Issue("broker", "127.0.0.1")
	native := freeAddr(t)
	socket := fmt.Sprintf("unix:@penstock-doctor-test-%d", os.Getpid())
	flags := []string{
		"--native-listen", "SASL_SSL://" + native, "--native-listen", "PLAINTEXT://" + socket,
		"--set", "ssl.keystore.type=PEM", "--set", "ssl.keystore.location=" + identity.StoreFile, "--set", "sasl.enabled.mechanisms=SCRAM-SHA-256",
	}
	broker, err := harness.StartPenstock(t.Context(), harness.PenstockOptions{DataDir: t.TempDir(), Listeners: map[string]string{"SASL_SSL": "SASL_SSL"}, Args: flags})
	must(t, err)
	defer broker.Kill()
	must(t, unix.Prlimit(broker.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1000, Max: 1000}, nil))
	secure := broker.Listeners["SASL_SSL"]
	listeners := "PLAINTEXT://" + broker.KafkaAddr + ",SASL_SSL://" + secure
	flags = append(flags, "--set", "listeners="+listeners, "--data-dir", broker.DataDir, "--admin-listen", broker.AdminAddr)
	examine := func(patience time.Duration, more ...string) *exam {
		e := rig(t, slices.Concat(flags, more)...)
		e.patience = patience
		e.run(t.Context())
		return e
	}

	e := examine(time.Minute, "--set", "advertised.listeners="+strings.Replace(listeners, broker.KafkaAddr, proxy(t, broker.KafkaAddr), 1))
	want(t, e, "descriptors", Warning, "the running broker may open 1000")
	want(t, e, "listener", OK, "the running broker has the admin port")
	want(t, e, "listener", OK, "the running broker has", socket)
	want(t, e, "advertised", OK, native)
	want(t, e, "advertised", OK, secure)

	// Another of this broker's own ports is the wrong place too.
	e = examine(brief*10, "--set", "advertised.listeners="+strings.Replace(listeners, broker.KafkaAddr, broker.AdminAddr, 1), "--admin-listen", freeAddr(t))
	want(t, e, "advertised", Failure, "something other than this broker")
	want(t, e, "listener", Warning, "restart the broker")

	e = examine(time.Minute, "--data-dir", t.TempDir())
	want(t, e, "listener", Failure, fmt.Sprintf("process %d (penstock)", broker.PID()))

	binary, err := harness.BuildPenstock(t.Context())
	must(t, err)
	for _, c := range []struct {
		more []string
		exit int
	}{{nil, 0}, {[]string{"--strict"}, 1}, {[]string{"--node-id", "2"}, 1}} {
		cmd := harness.Command(slices.Concat([]string{binary, "doctor", "--json"}, flags, c.more)...)
		printed, _, _ := harness.Run(t.Context(), cmd)
		var report struct{ Findings []map[string]string }
		if err := json.Unmarshal([]byte(printed), &report); err != nil || cmd.ProcessState.ExitCode() != c.exit || report.Findings[0]["check"] != "configuration" {
			t.Errorf("with %v: %v, want status %d; printed %s", c.more, cmd.ProcessState, c.exit, printed)
		}
	}
	must(t, broker.Stop())
}

func TestEveryPlaintextPortOfARunningClusterIsTraced(t *testing.T) {
	nodes := harness.PenstockOptions{DataDir: t.TempDir()}.Nodes(2)
	nodes[0].ClusterAddr, nodes[1].ClusterAddr = freeAddr(t), freeAddr(t)
	cluster, err := harness.StartPenstockCluster(t.Context(), nodes)
	must(t, err)
	for _, broker := range cluster {
		defer broker.Kill()
	}
	first := cluster[0]
	e := rig(t, "--data-dir", first.DataDir, "--kafka-listen", first.KafkaAddr, "--native-listen", first.NativeAddr,
		"--node-id", "1", "--peers", "1@"+nodes[0].ClusterAddr+",2@"+nodes[1].ClusterAddr)
	e.run(t.Context())
	for _, address := range []string{first.KafkaAddr, first.NativeAddr, nodes[0].ClusterAddr} {
		want(t, e, "advertised", OK, address)
	}
	if strings.Contains(first.Output(), "closed a connection") {
		t.Errorf("the broker complained of the check:\n%s", first.Output())
	}
}

func TestCertificates(t *testing.T) {
	const day = 24 * time.Hour
	authority := certstest.NewAuthority(t)
	examine := func(file string) *exam {
		e := rig(t, "--set", "listeners=SSL://127.0.0.1:9093", "--set", "advertised.listeners=SSL://broker.invalid:9093",
			"--set", "ssl.keystore.type=PEM", "--set", "ssl.keystore.location="+file)
		e.checkCertificates()
		return e
	}
	for _, c := range []struct {
		from, until time.Duration
		host        string
		status      Status
		says        string
	}{
		{-day, 90 * day, "broker.invalid", OK, "is valid until"},
		{-day / 4, day, "broker.invalid", OK, "is valid until"},
		{-90 * day, 10 * day, "broker.invalid", Warning, "expires on"},
		{-90 * day, -day, "broker.invalid", Failure, "expired"},
		{day, 90 * day, "broker.invalid", Failure, "clock"},
		{-day, 90 * day, "other.invalid", Failure, "names other.invalid, but the advertised host is broker.invalid"},
	} {
		identity := authority.IssueFor(&x509.Certificate{NotBefore: time.Now().Add(c.from), NotAfter: time.Now().Add(c.until), DNSNames: []string{c.host}})
		want(t, examine(identity.StoreFile), "certificate", c.status, c.says)
	}
	file := authority.Issue("broker", "broker.invalid").StoreFile
	local := rig(t, "--set", "listeners=SSL://:9093", "--set", "advertised.listeners=SSL://broker.invalid:9093",
		"--set", "ssl.keystore.location="+file, "--native-listen", "127.0.0.1:9193")
	local.checkCertificates()
	want(t, local, "certificate", Warning, "--tls-server-name")
	must(t, os.Chmod(file, 0o644))
	want(t, examine(file), "certificate", Warning, "chmod o-r")
}
