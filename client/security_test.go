package client_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
)

// secured is a super user's client of a broker whose second listener has a security protocol.
type secured struct {
	*fixture
	*brokertest.Secured
	authority *certstest.Authority
}

// startSecured gives alice the same password under every mechanism. settings are names and values in turn.
func startSecured(t *testing.T, protocol string, settings ...string) secured {
	t.Helper()
	t.Parallel()
	authority, all := certstest.NewAuthority(t), maps.Clone(brokerSettings)
	maps.Copy(all, brokertest.GuardedBy(protocol, authority))
	for i := 0; i < len(settings); i += 2 {
		all[settings[i]] = settings[i+1]
	}
	broker := brokertest.StartSecured(t, all)
	s := secured{connect(t, client.Config{Brokers: []string{broker.NativeAddr}}), broker, authority}
	s.setPassword(brokertest.Password)
	return s
}

func (s secured) setPassword(password string) {
	s.Helper()
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := kadm.NewClient(s.Secured.Client()).AlterUserSCRAMs(s.ctx, nil, []kadm.UpsertSCRAM{{User: "alice", Mechanism: mechanism, Iterations: 4096, Password: password}})
		s.must(errors.Join(err, altered.Error()))
	}
}

func (s secured) sasl(mechanism, user, password string) *client.SASL {
	s.Helper()
	sasl, err := client.NewSASL(mechanism, user, password)
	s.must(err)
	return sasl
}

func (s secured) alice(mechanism string) *client.SASL {
	return s.sasl(mechanism, "alice", brokertest.Password)
}

// guarded returns a client of the second listener.
func (s secured) guarded(config client.Config) *fixture {
	config.Brokers = []string{s.NativeSASLAddr}
	return connect(s.T, config)
}

// allowedTopic returns a topic that alice may write, and read in the group g.
func (s secured) allowedTopic() string {
	topic := s.topic(1)
	s.SetRights(right(auth.Write, auth.Topic(topic)), right(auth.Read, auth.Topic(topic)), right(auth.Read, auth.Group("g")))
	return topic
}

func right(operation auth.Operation, resource auth.Resource) brokertest.Right {
	return brokertest.Right{Operation: operation, Resource: resource}
}

// roundTrip writes far more than a TLS record holds, and reads it in a group.
func (f *fixture) roundTrip(topic string) {
	f.Helper()
	const count = 20_000
	f.fill(partition(topic, 0), 0, count)
	c := f.consumer(memberOf(topic))
	f.expect(c, 0, count)
	f.must(c.Close(f.ctx))
}

// wantRefusal checks that a call, a producer and both kinds of consumer give up, each with the cause.
func (f *fixture) wantRefusal(topic string, want error, text string) {
	f.Helper()
	_, described := f.EndOffsets(f.ctx, topic)
	_, sent := f.producer(client.ProducerConfig{}).SendSync(f.ctx, message{Topic: topic, Value: "v"})
	_, polled := f.reader(topic).Poll(f.ctx)
	_, joined := f.consumer(memberOf(topic)).Poll(f.ctx)
	for what, err := range map[string]error{"EndOffsets": described, "SendSync": sent, "Poll": polled, "Poll in a group": joined} {
		if !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
			f.Errorf("%s: got the error %v, want %v with %q", what, err, want, text)
		}
	}
	f.must(f.ctx.Err())
}

func TestEveryMechanism(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"SASL_PLAINTEXT", "SASL_SSL"} {
		for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
			t.Run(protocol+"/"+mechanism, func(t *testing.T) {
				s := startSecured(t, protocol, "sasl.enabled.mechanisms", mechanism)
				var encrypted *tls.Config
				if protocol == "SASL_SSL" {
					encrypted = s.authority.ClientConfig()
				}
				topic := s.allowedTopic()
				s.guarded(client.Config{TLS: encrypted, SASL: s.alice(mechanism)}).roundTrip(topic)
				s.guarded(client.Config{TLS: encrypted, SASL: s.sasl(mechanism, "alice", "wrong")}).wantRefusal(topic, client.ErrAuthentication, `user "alice" with `+mechanism)

				// Left to choose, the client sends a password only inside TLS.
				choosing := s.guarded(client.Config{TLS: encrypted, SASL: s.alice("")})
				if mechanism == "PLAIN" && encrypted == nil {
					choosing.wantRefusal(topic, client.ErrAuthentication, "in the clear")
				} else {
					choosing.must(choosing.Ping(s.ctx))
				}
			})
		}
	}
}

func TestSASLMismatches(t *testing.T) {
	s := startSecured(t, "SASL_PLAINTEXT", "sasl.enabled.mechanisms", "SCRAM-SHA-256")
	topic := s.allowedTopic()
	s.guarded(client.Config{}).wantRefusal(topic, client.ErrAuthentication, "demands SASL")
	s.guarded(client.Config{SASL: s.alice("PLAIN")}).wantRefusal(topic, client.ErrAuthentication, "offers SCRAM-SHA-256, and not PLAIN")
	s.guarded(client.Config{SASL: s.sasl("", "nobody", "x")}).wantRefusal(topic, client.ErrAuthentication, `user "nobody"`)
	s.guarded(client.Config{SASL: s.alice(""), TLS: s.authority.ClientConfig()}).wantRefusal(topic, client.ErrTLS, "does not speak TLS")
	connect(t, client.Config{Brokers: []string{s.NativeAddr}, SASL: s.alice("")}).wantRefusal(topic, client.ErrAuthentication, "has no SASL")
}

func TestMutualTLS(t *testing.T) {
	s := startSecured(t, "SSL", "ssl.client.auth", "required", "ssl.principal.mapping.rules", "RULE:^CN=([a-z]+)$/$1/")
	topic, alice, stranger := s.allowedTopic(), s.authority.Issue("alice"), certstest.NewAuthority(t)
	with := func(config *tls.Config) *fixture { return s.guarded(client.Config{TLS: config}) }
	with(s.authority.ClientConfig(alice)).roundTrip(topic)

	misnamed := s.authority.ClientConfig(alice)
	misnamed.ServerName = "other.example.com"
	with(misnamed).wantRefusal(topic, client.ErrTLS, "other.example.com")
	with(nil).wantRefusal(topic, client.ErrTLS, "demands TLS")
	with(stranger.ClientConfig(alice)).wantRefusal(topic, client.ErrTLS, "unknown authority")
	with(s.authority.ClientConfig()).wantRefusal(topic, client.ErrTLS, "certificate required")
	with(s.authority.ClientConfig(stranger.Issue("alice"))).wantRefusal(topic, client.ErrTLS, "refused this client")
	with(s.authority.ClientConfig(s.authority.Issue("fits no rule"))).wantRefusal(topic, client.ErrAuthentication, s.NativeSASLAddr)
	with(s.authority.ClientConfig(s.authority.Issue("bob"))).wantRefusal(topic, client.ErrNotAuthorized, "AUTHORIZATION_FAILED")
}

func TestRightsThatAreTakenAway(t *testing.T) {
	s := startSecured(t, "SASL_PLAINTEXT")
	topic, f := s.allowedTopic(), s.guarded(client.Config{SASL: s.alice("")})
	p, unacknowledged, c := f.producer(client.ProducerConfig{}), f.producer(client.ProducerConfig{Acks: client.AcksNone}), f.reader(topic)
	send := func(value string) error {
		_, err := p.SendSync(f.ctx, message{Topic: topic, Value: value})
		return err
	}
	f.must(send("0"))
	f.expect(c, 0, 1)

	s.SetRights(right(auth.Describe, auth.Topic(topic)))
	f.wantError(send("denied"), client.ErrNotAuthorized)
	f.must(unacknowledged.Send(f.ctx, message{Topic: topic, Value: "denied"}, nil))
	f.wantError(unacknowledged.Close(f.ctx), client.ErrNotAuthorized)
	_, err := c.Poll(f.ctx)
	f.wantError(err, client.ErrNotAuthorized)
	_, err = f.consumer(memberOf(topic)).Poll(f.ctx)
	f.wantError(err, client.ErrNotAuthorized)
	s.SetRights()
	f.wantError(send("denied"), client.ErrNotAuthorized)

	// Both go on where they stood once the rights are back.
	s.SetRights(right(auth.Write, auth.Topic(topic)), right(auth.Read, auth.Topic(topic)))
	f.must(send("1"))
	records, err := c.Poll(f.ctx)
	for errors.Is(err, client.ErrNotAuthorized) {
		records, err = c.Poll(f.ctx)
	}
	if err != nil || len(records) != 1 || records[0].Value != "1" {
		t.Fatalf("got %v and the error %v, want the second record alone", records, err)
	}
}

func TestCredentialsAreCheckedAndNeverShown(t *testing.T) {
	for _, bad := range [][3]string{{"hunter2", "u", "p"}, {"", "", "hunter2"}, {"", "u", ""}, {"PLAIN", "u", "hunter2\x00"}} {
		if _, err := client.NewSASL(bad[0], bad[1], bad[2]); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("NewSASL(%q) gave the error %v", bad, err)
		}
	}
	if _, err := client.New(client.Config{Brokers: []string{"127.0.0.1:1"}, SASL: &client.SASL{}}); err == nil {
		t.Error("a SASL without a user was accepted")
	}
	sasl, err := client.NewSASL("", "alice", "hunter2")
	if shown := fmt.Sprintf("%v %+v %#v", sasl, sasl, sasl); err != nil || strings.Contains(shown, "hunter2") {
		t.Errorf("got %s and the error %v", shown, err)
	}
}
