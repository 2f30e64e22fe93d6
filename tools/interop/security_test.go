//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const (
	// password is that of every user. admin may do anything, ann may produce and consume, and bob may do nothing.
	password = "correct-horse"

	sessionLifetimeMillis = 1500
	recordsPerSecureRound = 200
)

var secureListeners = map[string]string{"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL", "CLEAR": "SASL_PLAINTEXT", "RENEWING": "SASL_SSL"}

// access is how a client gets in.
type access struct {
	name, listener, caFile string
	// identity has no files without mutual TLS.
	identity                  certstest.Identity
	mechanism, user, password string
	// rawTokens asks for SaslHandshake v0.
	rawTokens bool
}

func (a access) protocol() string { return secureListeners[a.listener] }

// settings returns the pairs of a name and a value whose value is set.
func settings(separator string, pairs ...string) (set []string) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			set = append(set, pair[0]+separator+pair[1])
		}
	}
	return set
}

// secured is a broker with ACLs on, and a listener for each way in.
type secured struct {
	*harness.Process
	authority *certstest.Authority
	admin     *kadm.Client
}

func startSecured(t *testing.T) secured {
	t.Helper()
	authority := certstest.NewAuthority(t)
	settings := map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:admin",
		"ssl.keystore.type": "PEM", "ssl.keystore.location": authority.Issue("broker", "127.0.0.1").StoreFile,
		"ssl.truststore.type": "PEM", "ssl.truststore.location": authority.CAFile,
		"listener.name.mutual.ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:^CN=([^,]*).*$/$1/,DEFAULT",
		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "listener.name.renewing.connections.max.reauth.ms": fmt.Sprint(sessionLifetimeMillis),
	}
	if os.Getenv("PENSTOCK_INTEROP_BROKER") == "kafka" {
		settings["super.users"] += ";User:ANONYMOUS" // which is how it talks to itself
	}
	for _, listener := range []string{"sasl", "clear", "renewing"} {
		prefix := "listener.name." + listener
		settings[prefix+".plain.sasl.jaas.config"] = fmt.Sprintf("org.apache.kafka.common.security.plain.PlainLoginModule required user_admin=%q user_ann=%[1]q user_bob=%[1]q;", password)
		settings[prefix+".scram-sha-256.sasl.jaas.config"] = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
		settings[prefix+".scram-sha-512.sasl.jaas.config"] = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	}
	broker := fixture.BrokersWith(t, 1, settings, secureListeners)[0]
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Listeners["CLEAR"]), kgo.SASL(plain.Auth{User: "admin", Pass: password}.AsMechanism()))
	fixture.Must(t, "make a client", err)
	t.Cleanup(client.Close)
	s, ctx := secured{broker, authority, kadm.NewClient(client)}, fixture.Context(t)

	_, err = s.admin.CreateTopic(ctx, partitions, 1, nil, topic)
	fixture.Must(t, "create the topic", err)
	fixture.AddUser(t, client, "ann", password)
	for _, rules := range []*kadm.ACLBuilder{kadm.NewACLs().Topics(topic).Operations(kadm.OpRead, kadm.OpWrite), kadm.NewACLs().Groups(group).Operations(kadm.OpRead)} {
		created, err := s.admin.CreateACLs(ctx, rules.Allow("User:ann", "User:ANONYMOUS").ResourcePatternType(kadm.ACLPatternLiteral))
		fixture.Must(t, "create ACLs", err)
		for _, rule := range created {
			fixture.Must(t, "create an ACL", rule.Err)
		}
	}
	return s
}

func (s secured) sasl(listener, mechanism, user string) access {
	a := access{name: mechanism + " on " + listener, listener: listener, mechanism: mechanism, user: user, password: password}
	if a.protocol() == "SASL_SSL" {
		a.caFile = s.authority.CAFile
	}
	return a
}

func (s secured) everyAccess() []access {
	return []access{
		{name: "TLS", listener: "TLS", caFile: s.authority.CAFile},
		{name: "mutual TLS", listener: "MUTUAL", caFile: s.authority.CAFile, identity: s.authority.Issue("ann")},
		s.sasl("SASL", "PLAIN", "ann"), s.sasl("CLEAR", "SCRAM-SHA-256", "ann"), s.sasl("SASL", "SCRAM-SHA-512", "ann"),
	}
}

// securedClient is a client under test. Its errors must match the patterns when its password is wrong, and when it lacks a right.
type securedClient struct {
	with                    func(access) client
	wrongPassword, noRights string
}

// test has the client produce and consume by each access in turn, in one group.
func (s secured) test(t *testing.T, c securedClient, accesses []access) {
	read := positions{}
	for _, a := range accesses {
		addr, round := s.Listeners[a.listener], newRound(a.name)[:recordsPerSecureRound]
		fixture.Must(t, "produce with "+a.name, c.with(a).produce(fixture.Context(t), addr, "", round))
		got, err := c.with(a).consume(fixture.Context(t), addr, len(round))
		fixture.Must(t, "consume with "+a.name, err)
		read.expect(t, got, round)
	}

	refused := func(a access, pattern string) {
		err := c.with(a).produce(fixture.Context(t), s.Listeners[a.listener], "", newRound("refused")[:1])
		if err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
			t.Errorf("%s as %s with the password %q: got the error %v, want %s", a.name, a.user, a.password, err, pattern)
		}
	}
	for _, a := range accesses {
		if a.password = "wrong"; a.mechanism != "" {
			refused(a, c.wrongPassword)
		}
	}
	refused(s.sasl("SASL", "PLAIN", "bob"), c.noRights)

	ends, err := s.admin.ListEndOffsets(fixture.Context(t), topic)
	fixture.Must(t, "list the end offsets", err)
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset != read[end.Partition] {
			t.Errorf("partition %d ends at %d after the refusals, want %d", end.Partition, end.Offset, read[end.Partition])
		}
	})
}

// with passes an access in the environment.
func (p program) with(a access) client {
	variables := settings("=", "SECURITY_PROTOCOL", a.protocol(), "TLS_CA", a.caFile, "TLS_CERT", a.identity.CertFile, "TLS_KEY", a.identity.KeyFile,
		"SASL_MECHANISM", a.mechanism, "SASL_USER", a.user, "SASL_PASSWORD", a.password, "SASL_RAW_TOKENS", map[bool]string{true: "1"}[a.rawTokens])
	return slices.Concat(program{"env"}, variables, p)
}

func TestSecurity(t *testing.T) {
	t.Parallel()
	t.Run("kcat", func(t *testing.T) {
		t.Parallel()
		s := startSecured(t)
		s.test(t, securedClient{securedKcat, "SASL authentication error", "Topic authorization failed"}, s.everyAccess())
	})
	t.Run("kafka-python", func(t *testing.T) {
		t.Parallel()
		build(t, "python")
		s, python := startSecured(t), program{"python/.venv/bin/python", "python/with_kafka_python.py"}
		s.test(t, securedClient{python.with, "SaslAuthenticationFailedError", "TopicAuthorizationFailedError"}, s.everyAccess())
	})
	sarama := program{"goclients/goclients", "sarama"}
	t.Run("sarama", func(t *testing.T) {
		t.Parallel()
		build(t, "goclients")
		s := startSecured(t)
		s.test(t, securedClient{sarama.with, "SASL Authentication failed", "not authorized to access this topic"}, s.everyAccess())
	})
	t.Run("sarama with raw tokens", func(t *testing.T) {
		t.Parallel()
		build(t, "goclients")
		s := startSecured(t)
		accesses := s.everyAccess()[2:]
		for i := range accesses {
			accesses[i].rawTokens = true
		}
		// A raw token has no room for an error, so the refusal is a closed connection.
		s.test(t, securedClient{sarama.with, "EOF", "not authorized to access this topic"}, accesses)
	})
}

func securedKcat(a access) client {
	var flags kcat
	for _, setting := range settings("=", "security.protocol", a.protocol(), "ssl.ca.location", a.caFile, "ssl.certificate.location", a.identity.CertFile,
		"ssl.key.location", a.identity.KeyFile, "sasl.mechanism", a.mechanism, "sasl.username", a.user, "sasl.password", a.password) {
		flags = append(flags, "-X", setting)
	}
	return flags
}

// javaClient is Client.java, in the tools' JVM.
type javaClient struct {
	operator
	properties string
}

func (o operator) javaClient(a access) javaClient {
	module := map[bool]string{true: "plain.PlainLoginModule", false: "scram.ScramLoginModule"}[a.mechanism == "PLAIN"]
	lines := settings("=", "security.protocol", a.protocol(), "ssl.truststore.location", a.caFile, "ssl.keystore.location", a.identity.StoreFile, "sasl.mechanism", a.mechanism)
	if a.caFile != "" {
		lines = append(lines, "ssl.truststore.type=PEM")
	}
	if a.identity.StoreFile != "" {
		lines = append(lines, "ssl.keystore.type=PEM")
	}
	if a.mechanism != "" {
		lines = append(lines, fmt.Sprintf("sasl.jaas.config=org.apache.kafka.common.security.%s required username=%q password=%q;", module, a.user, a.password))
	}
	return javaClient{o, o.file(strings.Join(lines, "\n"))}
}

func (j javaClient) call(ctx context.Context, command, addr string, args ...string) error {
	status, output, err := j.shell.call(ctx, append([]string{"io.penstock.interop.Client", command, j.properties, addr, topic}, args...))
	if err == nil && status != 0 {
		err = fmt.Errorf("exit status %d:\n%.4000s", status, output)
	}
	return err
}

func (j javaClient) produce(ctx context.Context, addr, _ string, records []record) error {
	return j.call(ctx, "produce", addr, j.file(formatLines(records)))
}

func (j javaClient) consume(ctx context.Context, addr string, count int) ([]stored, error) {
	path := j.file("")
	if err := j.call(ctx, "consume", addr, group, fmt.Sprint(count), path); err != nil {
		return nil, err
	}
	printed, err := os.ReadFile(path)
	return parseOutput(string(printed), err)
}

// testJavaSecurity shares the JVM of TestTools.
func testJavaSecurity(t *testing.T, shell *toolShell) {
	s := startSecured(t)
	o := operator{t, shell, s.Process}
	s.test(t, securedClient{func(a access) client { return o.javaClient(a) }, "SaslAuthenticationException", "TopicAuthorizationException"}, s.everyAccess())
	renewing := o.javaClient(s.sasl("RENEWING", "SCRAM-SHA-256", "ann"))
	fixture.Must(t, "produce across re-authentication", renewing.call(fixture.Context(t), "outlast", s.Listeners["RENEWING"]))

	as := func(a access) string {
		return " --bootstrap-server " + s.Listeners[a.listener] + " --command-config " + o.javaClient(a).properties + " "
	}
	admin, carol := as(s.sasl("CLEAR", "PLAIN", "admin")), as(s.sasl("CLEAR", "SCRAM-SHA-512", "carol"))
	o.run("configs"+admin+"--alter --user carol --add-config SCRAM-SHA-512=[iterations=8192,password="+password+"]", "Completed updating config for user carol")
	o.run("configs"+admin+"--alter --user carol --add-config producer_byte_rate=1048576,request_percentage=50", "Completed")
	o.run("configs"+admin+"--alter --client-defaults --add-config consumer_byte_rate=2097152", "Completed")
	o.await("configs"+admin+"--describe --entity-type clients", `default client-id are consumer_byte_rate=2097152\.0`)
	o.run("configs"+admin+"--describe --user carol", `'carol' are SCRAM-SHA-512=iterations=8192`, `producer_byte_rate=1048576\.0`, `request_percentage=50\.0`)

	o.without(topic, o.run("topics"+carol+"--list"))
	o.fail("acls"+carol+"--list", "ClusterAuthorizationException")
	o.run("acls"+admin+"--add --allow-principal User:carol --consumer --topic eve --group g --resource-pattern-type prefixed", "Adding ACLs")
	o.await("topics"+carol+"--list", "^"+topic+"$")
	o.run("acls"+admin+"--list --topic "+topic+" --resource-pattern-type match",
		`name=eve, patternType=PREFIXED`, `principal=User:carol, host=\*, operation=READ, permissionType=ALLOW`, `principal=User:ann, host=\*, operation=WRITE`)
	o.run("acls" + admin + "--remove --force --topic eve --resource-pattern-type prefixed")
	fixture.Eventually(t, "the right is gone", func() error {
		if listed := o.run("topics" + carol + "--list"); matches(listed, topic) {
			return fmt.Errorf("carol still sees %s", listed)
		}
		return nil
	})
	o.run("configs"+admin+"--alter --user carol --delete-config SCRAM-SHA-512", "Completed")
	o.run("configs"+admin+"--alter --user carol --delete-config producer_byte_rate", "Completed")
	o.await("configs"+admin+"--describe --user carol", `\A[^\n]*'carol' are request_percentage=50\.0\s*\z`)
}
