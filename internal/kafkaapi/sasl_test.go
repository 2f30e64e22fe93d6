package kafkaapi_test

import (
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestAStoredUserOutlivesARestartAndLeavesNoPasswordBehind(t *testing.T) {
	t.Parallel()
	const password = "an unmistakable password"
	broker := brokertest.StartSecured(t, nil)
	altered, err := kadm.NewClient(broker.Client()).AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{
		{User: "carol", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password}, {User: "carol", Mechanism: kadm.ScramSha512, Iterations: 8192, Password: password},
	})
	if err != nil || altered.Error() != nil {
		t.Fatal(err, altered.Error())
	}
	broker.Restart()
	ping := func(password string) error {
		return broker.Client(kgo.SeedBrokers(broker.SASLAddr), kgo.SASL(scram.Auth{User: "carol", Pass: password}.AsSha512Mechanism())).Ping(t.Context())
	}
	if err := ping(password); err != nil {
		t.Error(err)
	}
	if err := ping(password + "!"); err == nil || !strings.Contains(err.Error(), "invalid user name or password") {
		t.Errorf("a wrong password: error %v", err)
	}
	broker.DialGuarded().Login(password, "carol") // the fields the wrong way round
	broker.Stop()

	if log := broker.Log(); strings.Contains(log, password) || !strings.Contains(log, "carol") {
		t.Error("the log has the password, or does not name the user who failed")
	}
	_ = filepath.WalkDir(broker.DataDir, func(path string, _ os.DirEntry, _ error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), password) {
			t.Errorf("%s has the password", path)
		}
		return nil
	})
}

func TestAFailedLoginIsToldAndClosed(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, nil)
	conn := broker.DialGuarded()
	began := time.Now()
	if code := errcode.Code(conn.Login("alice", "wrong").ErrorCode); code != errcode.SaslAuthenticationFailed {
		t.Errorf("a wrong password: %v", code)
	}
	if conn.ExpectClosed(); time.Since(began) < 500*time.Millisecond {
		t.Error("the close came with the refusal, which kafka-python then drops")
	}

	conn = broker.DialGuarded()
	answer := brokertest.Do[*kmsg.SASLHandshakeResponse](conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"})
	if errcode.Code(answer.ErrorCode) != errcode.UnsupportedSaslMechanism || len(answer.SupportedMechanisms) != 3 {
		t.Errorf("another mechanism: %+v", answer)
	}
	conn.ExpectClosed()

	// A request sent behind a wrong password must not be served.
	conn = broker.DialGuarded()
	conn.Send(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: auth.Plain}, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: brokertest.PlainToken("alice", "wrong")}, metadataFor(1))
	conn.ReceiveFrame()
	conn.ReceiveFrame()
	conn.ExpectClosed()
	brokertest.AwaitMetrics(t, broker.Metrics, map[string]int{`authentications_total result="failure"`: 3})
}

func TestRawTokensFollowAHandshakeOfVersion0(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, nil)
	send := func(password string) *brokertest.Conn {
		conn, token := broker.DialGuarded(), brokertest.PlainToken("alice", password)
		brokertest.Do[*kmsg.SASLHandshakeResponse](conn, &kmsg.SASLHandshakeRequest{Mechanism: auth.Plain})
		for _, piece := range append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...) {
			conn.SendBytes([]byte{piece})
		}
		return conn
	}
	send("wrong").ExpectClosed()
	conn, reply := send(brokertest.Password), []byte("1234")
	if _, err := io.ReadFull(conn, reply); err != nil || string(reply) != "\x00\x00\x00\x00" {
		t.Fatalf("reply %q, error %v", reply, err)
	}
	if brokers := askMetadata(conn, metadataFor(1)).Brokers; len(brokers) != 1 || !strings.HasSuffix(broker.SASLAddr, ":"+strconv.Itoa(int(brokers[0].Port))) {
		t.Errorf("told %+v, on %s", brokers, broker.SASLAddr)
	}
}

func TestFramesAreSmallBeforeAuthentication(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, nil)
	for _, key := range []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate} {
		conn := broker.DialGuarded()
		conn.SendBytes(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, auth.MaxLoginBytes+1), uint32(key)<<16))
		conn.ExpectClosed()
	}
	brokertest.Eventually(t, "the cause is logged", func() bool { return strings.Contains(broker.Log(), "over the limit of 16384 for authenticating") })
}

func TestTimeIsShortBeforeAuthentication(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartSecured(t, nil)
	alice, silent, native := broker.DialAs("alice"), broker.DialGuarded(), brokertest.DialNative(t, broker.NativeSASLAddr, 0)
	silent.ExpectClosed()
	if cause := native.ExpectGoodbye().Message; !strings.Contains(cause, "did not authenticate within 10s") {
		t.Errorf("the native client was told %q", cause)
	}
	askMetadata(alice, metadataFor(1))
}

func TestASessionLastsOnlyIfItsUserAuthenticatesAgain(t *testing.T) {
	t.Parallel()
	const lifetime = 50 * time.Millisecond
	broker := brokertest.StartSecured(t, map[string]string{"connections.max.reauth.ms": "50"})
	lapsed, renewed, changed := broker.DialAs("alice"), broker.DialAs("alice"), broker.DialAs("alice")
	began := time.Now()
	brokertest.Eventually(t, "the sessions have run out", func() bool { return time.Since(began) > 2*lifetime })

	lapsed.Send(metadataFor(1))
	lapsed.ExpectClosed()
	if answer := renewed.Login("alice", brokertest.Password); answer.ErrorCode != 0 || answer.SessionLifetimeMillis != lifetime.Milliseconds() {
		t.Errorf("the same user again: %+v", answer)
	}
	if code := errcode.Code(changed.Login("bob", brokertest.Password).ErrorCode); code != errcode.SaslAuthenticationFailed {
		t.Errorf("another user: %v", code)
	}
	changed.ExpectClosed()
}
