package auth

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-broker/penstock/internal/errcode"
)

const oddUser, password = "a,b=c é", "pass wörd"

var everyMechanism = &Entrance{Mechanisms: []string{Plain, ScramSHA256, ScramSHA512}}

func newDirectory(t testing.TB) (*Directory, map[string]Credentials) {
	t.Helper()
	credentials, err := HashPassword(password)
	if err != nil {
		t.Fatal(err)
	}
	users := map[string]Credentials{oddUser: credentials, "user": credentials, "only512": {ScramSHA512: credentials[ScramSHA512]}}
	return NewDirectory(func(user string) Credentials { return users[user] }), users
}

func converse(t *testing.T, d *Directory, at *Entrance, client sasl.Mechanism) (user string, err error) {
	t.Helper()
	x, err := d.Begin(at, client.Name())
	if err != nil {
		return "", err
	}
	session, token, err := client.Authenticate(t.Context(), "")
	for done := false; err == nil && !done; {
		if token, done, err = x.Step(t.Context(), token); err == nil {
			_, token, err = session.Challenge(token) // the last checks the broker's signature
		}
	}
	return x.User, err
}

func clients(user, password string) []sasl.Mechanism {
	return []sasl.Mechanism{
		plain.Auth{User: user, Pass: password}.AsMechanism(),
		scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
	}
}

func TestEachMechanismTakesOnlyTheRightPassword(t *testing.T) {
	d, _ := newDirectory(t)
	for _, client := range clients(oddUser, password) {
		if user, err := converse(t, d, everyMechanism, client); err != nil || user != oddUser {
			t.Errorf("%s: user %q, error %v", client.Name(), user, err)
		}
	}
	for _, client := range append(clients(oddUser, password+"x"), clients("nobody", password)...) {
		if _, err := converse(t, d, everyMechanism, client); err != errCredentials { //nolint:errorlint // both causes must look the same
			t.Errorf("%s: error %v", client.Name(), err)
		}
	}
	for i, client := range clients("only512", password) {
		if _, err := converse(t, d, everyMechanism, client); (err != nil) != (i == 1) {
			t.Errorf("%s for a user with one credential: error %v", client.Name(), err)
		}
	}
	if _, err := converse(t, d, &Entrance{Mechanisms: []string{ScramSHA512}}, clients("user", password)[0]); errcode.Of(err) != errcode.UnsupportedSaslMechanism {
		t.Errorf("a mechanism that is off: error %v", err)
	}
}

func TestAListenersOwnUsersReplaceTheStoredOnes(t *testing.T) {
	d, _ := newDirectory(t)
	at := &Entrance{Mechanisms: []string{Plain}, PlainUsers: HashPlainUsers(map[string]string{"carol": "secret"})}
	for _, c := range []struct {
		user, password string
		admitted       bool
	}{{"carol", "secret", true}, {"carol", "other", false}, {"user", password, false}, {"nobody", "secret", false}} {
		if _, err := converse(t, d, at, clients(c.user, c.password)[0]); (err == nil) != c.admitted {
			t.Errorf("%s with %q: error %v", c.user, c.password, err)
		}
	}
}

func TestTheFinalSCRAMMessage(t *testing.T) {
	const bare = "n=user,r=abc"
	for name, c := range map[string]struct {
		start        string // NONCE stands for the broker's
		change, pass bool
	}{
		"as specified":            {start: "c=biws,r=NONCE", pass: true},
		"as librdkafka 2.0 sends": {start: "c=biws,r=abcNONCE", pass: true},
		"another prefix":          {start: "c=biws,r=xyzNONCE"},
		"an earlier nonce":        {start: "c=biws,r=abcOLD"},
		"another header":          {start: "c=eSws,r=NONCE"},
		"a deleted user":          {start: "c=biws,r=NONCE", change: true},
	} {
		d, users := newDirectory(t)
		stored := users["user"][ScramSHA256]
		x, _ := d.Begin(everyMechanism, ScramSHA256)
		first, _, err := x.Step(t.Context(), []byte("n,,"+bare))
		if err != nil {
			t.Fatal(err)
		}
		if c.change {
			delete(users, "user")
		}
		nonce, _, _ := strings.Cut(string(first[2:]), ",")
		start := strings.Replace(c.start, "NONCE", nonce, 1)
		salted, _ := pbkdf2.Key(sha256.New, password, stored.Salt, MinIterations, sha256.Size)
		proof := sign(sha256.New, salted, "Client Key")
		subtle.XORBytes(proof, proof, sign(sha256.New, stored.StoredKey, bare+","+string(first)+","+start))
		if _, done, err := x.Step(t.Context(), []byte(start+",p="+base64.StdEncoding.EncodeToString(proof))); done != c.pass || (err == nil) != c.pass {
			t.Errorf("%s: done %v, error %v", name, done, err)
		}
	}
}

func TestAPasswordWaitsItsTurnOnlySoLong(t *testing.T) {
	d, _ := newDirectory(t)
	d.hashing <- struct{}{}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := d.CheckPassword(ctx, everyMechanism, "user", password); errcode.Of(err) != errcode.RequestTimedOut {
		t.Errorf("error %v", err)
	}
}

// Without the password no tokens succeed, and no error repeats what may be one.
func FuzzExchange(f *testing.F) {
	f.Add(uint8(0), "\x00user\x00hunter2hunter2", "")
	f.Add(uint8(0), "root\x00user\x00hunter2hunter2\x00", "")
	f.Add(uint8(1), "n,a=user,n=user,r=abc,x=hunter2hunter2", "c=bixhPXVzZXIs,r=abc,p=AAAA")
	f.Add(uint8(2), "p=tls-unique,,n=user,r=abc,tokenauth=true", "")
	d, users := newDirectory(f)
	users["user"] = Credentials{ScramSHA256: {Iterations: 1, StoredKey: randomBytes(32)}, ScramSHA512: {Iterations: 1, StoredKey: randomBytes(64)}}
	delete(users, oddUser)
	delete(users, "only512")
	f.Fuzz(func(t *testing.T, mechanism uint8, first, second string) {
		x, _ := d.Begin(everyMechanism, everyMechanism.Mechanisms[mechanism%3])
		_, done, err := x.Step(t.Context(), []byte(first))
		if err == nil && !done {
			_, done, err = x.Step(t.Context(), []byte(second))
		}
		if done || errcode.Of(err) != errcode.SaslAuthenticationFailed || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("done %v, error %v", done, err)
		}
	})
}
