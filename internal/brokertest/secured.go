package brokertest

import (
	"context"
	"maps"
	"net"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/quota"
)

// Password is that of alice and bob, who are the PLAIN users of a Secured broker.
const Password = "correct horse"

// Secured is a broker with ACLs and two listeners. The usual one is open, and its clients are super users. The other demands SASL.
type Secured struct {
	*Broker
	SASLAddr, NativeSASLAddr string
}

// StartSecured returns a Penstock of the test's own, with any further settings.
func StartSecured(t testing.TB, settings map[string]string) *Secured {
	t.Helper()
	all := map[string]string{
		"listener.security.protocol.map": "OPEN:PLAINTEXT,GUARDED:SASL_PLAINTEXT", "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"listener.name.guarded.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="` + Password + `" user_bob="` + Password + `";`,
		"authorizer.class.name":                        "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
		"connection.failed.authentication.delay.ms": "0", "group.initial.rebalance.delay.ms": "0",
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
	}
	maps.Copy(all, settings)
	s := &Secured{Broker: newPenstock(t, all), SASLAddr: freeAddr(t), NativeSASLAddr: freeAddr(t)}
	s.Options.KafkaListen = "OPEN://" + s.KafkaAddr + ",GUARDED://" + s.SASLAddr
	s.Options.NativeListen = []string{"OPEN://" + s.NativeAddr, "GUARDED://" + s.NativeSASLAddr}
	s.Restart()
	return s
}

// GuardedBy returns the settings that give a Secured broker's second listener another security protocol.
func GuardedBy(protocol string, authority *certstest.Authority) map[string]string {
	return map[string]string{
		"listener.security.protocol.map": "OPEN:PLAINTEXT,GUARDED:" + protocol,
		"ssl.keystore.type":              "PEM", "ssl.keystore.location": authority.Issue("broker", "127.0.0.1").StoreFile,
		"ssl.truststore.type": "PEM", "ssl.truststore.location": authority.CAFile,
	}
}

// DialGuarded opens a Kafka connection that has yet to authenticate.
func (s *Secured) DialGuarded() *Conn {
	s.t.Helper()
	conn, err := net.DialTimeout("tcp", s.SASLAddr, Timeout)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	return &Conn{Conn: conn, t: s.t}
}

// PlainToken is what a client sends under PLAIN.
func PlainToken(user, password string) []byte { return []byte("\x00" + user + "\x00" + password) }

// Login authenticates with PLAIN, and returns the answer whatever it is.
func (c *Conn) Login(user, password string) *kmsg.SASLAuthenticateResponse {
	c.t.Helper()
	if code := Do[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: auth.Plain}).ErrorCode; code != 0 {
		c.t.Fatalf("SaslHandshake: error %d", code)
	}
	return Do[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: PlainToken(user, password)})
}

// DialAs returns a Kafka connection of alice or bob.
func (s *Secured) DialAs(user string) *Conn {
	s.t.Helper()
	conn := s.DialGuarded()
	if answer := conn.Login(user, Password); answer.ErrorCode != 0 {
		s.t.Fatalf("authenticate: %s", *answer.ErrorMessage)
	}
	return conn
}

// DialNativeAs returns a native connection of alice or bob.
func (s *Secured) DialNativeAs(user string) *NativeConn {
	s.t.Helper()
	conn := DialNative(s.t, s.NativeSASLAddr, 0)
	conn.Do(native.OpAuthenticate, &native.Authenticate{Mechanism: auth.Plain, Token: PlainToken(user, Password)}, &native.Authenticated{})
	return conn
}

// Right is an operation on a resource.
type Right struct {
	auth.Operation
	auth.Resource
}

// SetRights leaves alice with exactly these rights, and everyone else with none.
func (s *Secured) SetRights(rights ...Right) {
	s.t.Helper()
	var acls []auth.ACL
	for _, r := range rights {
		acls = append(acls, auth.ACL{Type: r.Type, Pattern: auth.Literal, Name: r.Name, Principal: "User:alice", Host: "*", Operation: r.Operation, Permission: auth.Allow})
	}
	_, err := s.Metadata().DeleteACLs(context.Background(), []auth.Filter{{Type: auth.Any, Pattern: auth.Any, Operation: auth.Any, Permission: auth.Any}})
	if err == nil {
		err = s.Metadata().CreateACLs(context.Background(), acls)
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

// SetQuota gives an entity one quota, or with a limit of 0 takes it away.
func (b *Broker) SetQuota(entity quota.Entity, kind quota.Kind, limit float64) {
	b.t.Helper()
	change := cluster.QuotaChange{Entity: entity, Edits: []quota.Edit{{Name: quota.Names[kind], Value: limit, Remove: limit == 0}}}
	if err := b.Metadata().ChangeQuotas(context.Background(), []cluster.QuotaChange{change})[0]; err != nil {
		b.t.Fatal(err)
	}
}

// Codes returns every error code other than 0 in an answer of either protocol.
func Codes(answer any) (codes []errcode.Code) {
	var walk func(name string, v reflect.Value)
	walk = func(name string, v reflect.Value) {
		switch v.Kind() {
		case reflect.Int16:
			if (name == "ErrorCode" || name == "Code") && v.Int() != 0 {
				codes = append(codes, errcode.Code(v.Int()))
			}
		case reflect.Pointer:
			walk(name, v.Elem())
		case reflect.Slice:
			for i := range v.Len() {
				walk("", v.Index(i))
			}
		case reflect.Struct:
			for field, value := range v.Fields() {
				walk(field.Name, value)
			}
		}
	}
	walk("", reflect.ValueOf(answer))
	return codes
}

var denialOf = map[auth.ResourceType]errcode.Code{
	auth.TypeTopic: errcode.TopicAuthorizationFailed, auth.TypeGroup: errcode.GroupAuthorizationFailed,
	auth.TypeCluster: errcode.ClusterAuthorizationFailed, auth.TypeTransactionalID: errcode.TransactionalIDAuthorizationFailed,
}

// Denies reports whether one of the codes is the denial of one of the rights.
func Denies(codes []errcode.Code, rights ...Right) bool {
	return slices.ContainsFunc(rights, func(r Right) bool { return slices.Contains(codes, denialOf[r.Type]) })
}

// AllBut returns every right on the resources but one, and those that imply it.
func AllBut(lacking Right, resources ...auth.Resource) (rights []Right) {
	for _, resource := range resources {
		for op := auth.Read; op <= auth.IdempotentWrite; op++ {
			implies := lacking.Operation == auth.Describe && slices.Contains([]auth.Operation{auth.Read, auth.Write, auth.Delete, auth.Alter}, op) ||
				lacking.Operation == auth.DescribeConfigs && op == auth.AlterConfigs
			if resource != lacking.Resource || op != lacking.Operation && !implies {
				rights = append(rights, Right{op, resource})
			}
		}
	}
	return rights
}
