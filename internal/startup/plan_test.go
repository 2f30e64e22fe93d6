package startup

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

// load takes a file's content, if any, and a command line that may begin with variables.
func load(t *testing.T, file, line string) *Plan {
	t.Helper()
	var environ []string
	args := strings.Fields(line)
	for len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		environ, args = append(environ, args[0]), args[1:]
	}
	if file != "" {
		path := filepath.Join(t.TempDir(), "server.properties")
		if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		environ = append(environ, "PENSTOCK_CONFIG="+path)
	}
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags := AddFlags(set)
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags.Load(environ)
}

func mustLoad(t *testing.T, file, line string) *Plan {
	t.Helper()
	p := load(t, file, line)
	if err := p.Err(); err != nil {
		t.Fatalf("%q with %q: %v", file, line, err)
	}
	return p
}

func sample(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name + ".properties")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func wantFault(t *testing.T, p *Plan, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err := p.Err(); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the faults are %v, want first one with %q", p.Faults, part)
		}
	}
}

func wantNotices(t *testing.T, p *Plan, parts ...string) {
	t.Helper()
	if !slices.EqualFunc(p.Notices, parts, func(r Remark, part string) bool { return strings.Contains(r.String(), part) }) {
		t.Errorf("the notices are %q, want ones with %q", p.Notices, parts)
	}
}

func (p *Plan) value(name string) string {
	v := p.Values[slices.IndexFunc(p.Values, func(v Value) bool { return v.Name == name })]
	return fmt.Sprintf("%s %s %s", *v.Text, v.Kind, filepath.Base(v.Where))
}

func TestFlagsOverrideVariablesWhichOverrideTheFile(t *testing.T) {
	const file = "num.partitions=2\nlog.dirs=/file\nbroker.id=4\nlog.retention.ms=1000\npenstock.native.listen=127.0.0.1:1, unix:/s"
	const variables = "PENSTOCK_NUM_PARTITIONS=3 PENSTOCK_DATA_DIR=/variable PENSTOCK_NODE_ID=5 PENSTOCK_LOG_RETENTION_MINUTES=1 PENSTOCK_NATIVE_LISTEN= "
	const flags = "--set num.partitions=4 --set log.dirs=/flag --node-id 6 --set log.retention.hours=1 --native-listen 127.0.0.1:3"
	for _, c := range []struct {
		file, line string
		want       []string
		retention  time.Duration
	}{
		{"", "", []string{"1 default .", "./data default .", "1 default .", "127.0.0.1:9192 default ."}, 168 * time.Hour},
		{file, "", []string{"2 file server.properties:1", "/file file server.properties:2", "4 file server.properties:3", "127.0.0.1:1,unix:/s file server.properties:5"}, time.Second},
		{file, variables, []string{"3 variable PENSTOCK_NUM_PARTITIONS", "/variable variable PENSTOCK_DATA_DIR", "5 variable PENSTOCK_NODE_ID", " variable PENSTOCK_NATIVE_LISTEN"}, time.Minute},
		{file, variables + flags, []string{"4 flag --set", "/flag flag --set", "6 flag --node-id", "127.0.0.1:3 flag --native-listen"}, time.Hour},
	} {
		p := mustLoad(t, c.file, c.line)
		got := []string{p.value("num.partitions"), p.value(dataDirKey), p.value("node.id"), p.value(nativeListenKey)}
		if !slices.Equal(got, c.want) || !strings.HasPrefix(got[1], p.Options.DataDir+" ") {
			t.Errorf("%q: got %q and %s, want %q", c.line, got, p.Options.DataDir, c.want)
		}
		if got := *p.Settings.DescribeTopic(nil, []string{"retention.ms"})[0].Value; got != fmt.Sprint(c.retention.Milliseconds()) {
			t.Errorf("%q: retention.ms is %s, want %v", c.line, got, c.retention)
		}
	}
	for line, want := range map[string]string{"": ":1", "PENSTOCK_LISTENERS=PLAINTEXT://:3": ":3", "PENSTOCK_LISTENERS=PLAINTEXT://:3 --kafka-listen :4": ":4"} {
		if p := mustLoad(t, "penstock.kafka.listen=:1\nlisteners=PLAINTEXT://:2", line); p.Ports[0].Address != want || !strings.HasPrefix(p.value("listeners"), "PLAINTEXT://"+want) {
			t.Errorf("%q: the Kafka port is %s, and listeners is %s", line, p.Ports[0], p.value("listeners"))
		}
	}
	if p := mustLoad(t, "penstock.data.dir=/own\nlog.dirs=/kafkas,/two", ""); p.Options.DataDir != "/own" {
		t.Errorf("beside log.dirs, the data directory is %s", p.Options.DataDir)
	}
}

func TestVariablesOfOthersAreLeftAlone(t *testing.T) {
	p := mustLoad(t, "", "HOME=/ PENSTOCK_BROKER=a:1 PENSTOCK_PROTOCOL=kafka PENSTOCK_TEST_KAFKA=a:1 PENSTOCK_INTEROP_BROKER=kafka PENSTOCK_CONFIG= PENSTOCK_TLS_CA=ca PENSTOCK_SASL_PASSWORD=a "+
		"PENSTOCK_PORT=tcp://10.0.0.1:9092 PENSTOCK_SERVICE_HOST=10.0.0.1 PENSTOCK_SERVICE_PORT=9092 PENSTOCK_SERVICE_PORT_KAFKA=9092 "+
		"PENSTOCK_PORT_9092_TCP=tcp://10.0.0.1:9092 PENSTOCK_PORT_9092_TCP_ADDR=10.0.0.1 PENSTOCK_0_SERVICE_HOST=10.0.0.2 "+
		"PENSTOCK_SSL_PORT=tcp://10.0.0.3:9093 PENSTOCK_SSL_PORT_9093_TCP_PROTO=tcp PENSTOCK_NAME=/web/penstock PENSTOCK_HOME=/opt PENSTOCK_VERSION=1")
	wantNotices(t, p, "PENSTOCK_HOME: this variable names no setting", "PENSTOCK_VERSION")
	if len(p.Options.Settings) > 0 || p.Ports[0].Address != "127.0.0.1:9092" {
		t.Errorf("they gave %+v", p.Options)
	}
}

func TestKafkasOwnFileRunsOneBroker(t *testing.T) {
	p := mustLoad(t, sample(t, "kraft-single"), "")
	o, told := p.Options, p.Ports[0].Advertised
	if p.Ports[0].Address != ":9092" || o.DataDir != "/tmp/kraft-combined-logs" || o.Cluster.Voters != nil || o.Cluster.Listen != "" || told.Host != "localhost" || told.Port != 9092 {
		t.Errorf("got %+v, advertising %v", o, told)
	}
	if wantNotices(t, p, "are ignored: num.io.threads, num.network", "no authentication beyond loopback"); !slices.Contains(p.Settings.Ignored, "num.io.threads") || slices.Contains(p.Settings.Ignored, "listeners") {
		t.Errorf("ignored: %v", p.Settings.Ignored)
	}
	wantNotices(t, mustLoad(t, sample(t, "kraft-single"), "--kafka-listen 127.0.0.1:19092"), "are ignored", "clients are still sent to localhost:9092")
}

func TestAZooKeeperFileRunsAloneOnlyIfItsBrokerDid(t *testing.T) {
	file := sample(t, "zookeeper")
	p := mustLoad(t, file, "")
	if o := p.Options; p.Ports[0].Address != ":9092" || o.DataDir != "/srv/kafka" || p.Settings.NodeID != 0 || p.Settings.NumPartitions != 4 {
		t.Errorf("got %+v", o)
	}
	wantNotices(t, p, "every interface", "runs alone",
		"inter.broker.protocol.version, log.message.format.version, num.io.threads, num.network.threads, zookeeper.connect,", "no authentication")

	for _, sign := range []string{"default.replication.factor=3\n", "zookeeper.connect=a:2181,b:2181,c:2181/kafka\n"} {
		wantFault(t, load(t, file+sign, ""), "one broker of several", "penstock.peers=")
		if p := mustLoad(t, file+sign+"penstock.peers=0@127.0.0.1:1,1@127.0.0.1:2", ""); len(p.Options.Cluster.Voters) != 2 {
			t.Errorf("with peers, the voters are %v", p.Options.Cluster.Voters)
		}
	}
}

func TestControllersBecomePeers(t *testing.T) {
	file := sample(t, "kraft-three")
	wantFault(t, load(t, file, ""), "the cluster port, :9093, is not on loopback", "penstock.cluster.insecure")

	p := mustLoad(t, file, "PENSTOCK_CLUSTER_INSECURE=true")
	want := map[int32]string{1: "kafka1.example.com:9093", 2: "kafka2.example.com:9093", 3: "kafka3.example.com:9093"}
	if c := p.Options.Cluster; !maps.Equal(c.Voters, want) || c.Listen != ":9093" || p.Settings.NodeID != 2 || p.Ports[0].Advertised.Host != "kafka2.example.com" {
		t.Errorf("got %+v", p.Options)
	}
	if wantNotices(t, p, "BROKER://:9092 (kafka) or :9093 (cluster)", "the native port is on loopback"); p.Settings.Groups.InitialRebalanceDelay != 3*time.Second {
		t.Error("the defaults are not a cluster's")
	}

	local := mustLoad(t, file, "--set controller.quorum.voters=1@localhost:19093,2@localhost:9093")
	if got := local.Options.Cluster.Listen; got != "localhost:9093" {
		t.Errorf("with every voter on this machine, the cluster port is %s", got)
	}
	joiner := mustLoad(t, file, "--node-id 4 --set process.roles=broker --cluster-insecure")
	if len(joiner.Options.Cluster.Voters) != 3 {
		t.Errorf("a broker beyond the voters has %+v", joiner.Options.Cluster)
	}
	if alone := mustLoad(t, file, "PENSTOCK_PEERS="); alone.Options.Cluster.Voters != nil {
		t.Errorf("with empty peers, the voters are %v", alone.Options.Cluster.Voters)
	}
	sole := mustLoad(t, "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@kafka:9093\n"+
		"controller.listener.names=controller\nlisteners=plaintext://[::1]:9092, CONTROLLER://kafka:9093", "")
	if wantNotices(t, sole, "the only voter"); sole.Options.Cluster.Voters != nil || sole.Ports[0].Address != "[::1]:9092" {
		t.Errorf("a sole voter has %+v", sole.Options)
	}
}

func TestFaultsNameTheirPlaceAndTheWayOut(t *testing.T) {
	const kraft = "node.id=1\ncontroller.listener.names=CONTROLLER\nlisteners=PLAINTEXT://:9092,CONTROLLER://:9093\n"
	const two = "listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT\n"
	for _, c := range []struct{ file, line, want string }{
		{"\n\nnum.partitons=3", "", `server.properties:3: unknown setting "num.partitons"; did you mean num.partitions?`},
		{"data-dir=/x", "", "did you mean penstock.data.dir?"},
		{"penstok.data.dir=/x", "", "did you mean penstock.data.dir?"},
		{"zookeper.connect=a:1", "", "did you mean zookeeper.connect?"},
		{"my.plugin.size=1", "", `unknown setting "my.plugin.size"; remove it`},
		{"retention.ms=1", "", "did you mean log.retention.ms?"},
		{"num.partitions=x\nnum.io.threads=y", "", `:1: invalid value "x" for num.partitions: must be a whole number that fits 32 bits (and 1 more`},
		{"log.dirs=/data # fast disk", "", "a comment needs a line of its own"},
		{`log.dirs="/data"`, "", "is in quotes"},
		{"log.dirs=${HOME}/data", "", "placeholder"},
		{"log.dirs=~/data", "", "only a shell expands"},
		{`log.dirs=C:\\kafka`, "", "Windows path"},
		{`log.dirs=C:\users`, "", `\u must be followed`},
		{"broker.rack=a\\\nauthorizer.class.name=X", "", "stray backslash"},
		{"log.dirs=/a,/b", "", "has 2 directories"},
		{"port=9093", "", "set listeners in its place"},
		{"penstock.reactors=many", "", "penstock.reactors: must be a whole number"},
		{"penstock.admin.listen=9292", "", `penstock.admin.listen "9292" is not HOST:PORT`},
		{"penstock.cluster.insecure=true", "", "needs penstock.peers"},
		{"listeners=localhost:9092", "", "is not NAME://HOST:PORT"},
		{"listeners=INSIDE://:9092", "", "add INSIDE:PROTOCOL to listener.security.protocol.map"},
		{two + "listeners=A://:1,B://:2", "PENSTOCK_KAFKA_LISTEN=:3", "PENSTOCK_KAFKA_LISTEN :3 could be any"},
		{two + "listeners=A://:1\nadvertised.listeners=B://h:2", "", "names B, and no listener has that name"},
		{"advertised.listeners=PLAINTEXT://0.0.0.0:9092", "", "that clients can reach"},
		{kraft + "listeners=CONTROLLER://:9093", "", "none for clients"},
		{kraft + "process.roles=controller", "", "every Penstock node is a broker"},
		{kraft + "process.roles=broker", "", "needs voters to join"},
		{kraft + "process.roles=brocker", "", "must be broker,controller or broker"},
		{kraft + "controller.quorum.bootstrap.servers=a:9093,b:9093", "", "set controller.quorum.voters="},
		{kraft + "controller.quorum.bootstrap.servers=other.example.com:9093", "", "set controller.quorum.voters="},
		{kraft + "controller.quorum.voters=a:9093", "", `controller.quorum.voters: "a:9093" is not ID@HOST:PORT`},
		{kraft + "process.roles=broker,controller\ncontroller.quorum.voters=2@a:9093", "", "is not in controller.quorum.voters"},
		{"node.id=4\nprocess.roles=broker\ncontroller.quorum.voters=1@a:9093", "", "needs penstock.cluster.listen"},
		{"", "--peers 1@127.0.0.1:1", "--node-id"},
		{"", "--node-id 2 --set node.id=3", "differ"},
		{"", "PENSTOCK_DATADIR=/x", "PENSTOCK_DATADIR: unknown variable; did you mean PENSTOCK_DATA_DIR?"},
		{"", "PENSTOCK_LOG_RETENTION_HOUR=1", "did you mean PENSTOCK_LOG_RETENTION_HOURS?"},
		{"", "PENSTOCK_DATA_DIR=", "PENSTOCK_DATA_DIR is empty"},
		{"", "PENSTOCK_PORT=9093", "set PENSTOCK_LISTENERS"},
	} {
		wantFault(t, load(t, c.file, c.line), c.want)
	}
}

func TestWhatStartsButDisappointsGetsANotice(t *testing.T) {
	for file, want := range map[string]string{
		"num.partitions=1\nnum.partitions=2":                "the later line wins",
		"advertised.listeners=PLAINTEXT://example.com:9092": "the Kafka port is on loopback",
		"\r\n":                         "is empty",
		"default.replication.factor=3": "runs alone",
		"log.dirs=/data\nmetadata.log.dir=/elsewhere":                                         "metadata.log.dir is not used",
		"confluent.support.metrics.enable=false\nport=9092\nlisteners=PLAINTEXT://[::1]:9092": "confluent.support.metrics.enable, port",
	} {
		wantNotices(t, mustLoad(t, file, ""), want)
	}
}

func TestKafkasDataIsFoundWithoutAStart(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "recovery-point-offset-checkpoint"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantFault(t, load(t, "log.dirs="+dir, ""), "server.properties:1: data directory "+dir+" holds Apache Kafka's data")
	wantFault(t, load(t, "log.dirs="+dir, "--data-dir "+dir+"/a/b"), "is inside "+dir)
}
