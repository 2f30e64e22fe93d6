package load

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/server"
)

func TestTrafficRunsUnderTLSAndSASL(t *testing.T) {
	const user, password = "bench", "a password"
	authority := certstest.NewAuthority(t)
	// The brokers replicate under TLS too.
	cluster := brokertest.NewCluster(t, 2, map[string]string{
		"listeners": "SASL_SSL://:0", "ssl.keystore.location": authority.Issue("broker", "127.0.0.1").StoreFile,
		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "connection.failed.authentication.delay.ms": "0",
	})
	for _, b := range cluster.Brokers {
		b.Options.FirstUser = server.User{Name: user, Password: password}
		b.Options.Cluster.Stores = new(authority.Issue("broker", "127.0.0.1").Spec())
	}
	cluster.Start()
	b := cluster.Broker(1)
	admin := kadm.NewClient(b.Client(kgo.DialTLSConfig(authority.ClientConfig()), kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism())))

	for _, at := range []Endpoint{{Addr: b.KafkaAddr}, {Addr: b.NativeAddr, Native: true}} {
		at.TLS = authority.ClientConfig()
		for mechanism, traffic := range map[string]Traffic{
			"PLAIN":         shape(1024, 400, 1, 2).with(func(t *Traffic) { t.Replicas = 2 }),
			"SCRAM-SHA-256": shape(100, 10, 2, 4).with(func(t *Traffic) { t.Consumers, t.IdleConnections = 1, 1 }),
			"SCRAM-SHA-512": shape(100, 1, 1, 4).with(func(t *Traffic) { t.Acks = AcksNone }),
		} {
			t.Run(fmt.Sprint(mechanism, " native=", at.Native), func(t *testing.T) {
				w := New(brokertest.UniqueName("load"), traffic)
				at.SASL = SASL{mechanism, user, "wrong"}
				wantError(t, w.Create(t.Context(), at), "SASL_AUTHENTICATION_FAILED")
				at.SASL.Password = password
				must(t, w.Create(t.Context(), at))
				exercise(t, w, admin)
				must(t, w.Delete(t.Context()))
			})
		}
		at.TLS = certstest.NewAuthority(t).ClientConfig()
		wantError(t, New("t", tiny).Create(t.Context(), at), "unknown authority")
	}
}
