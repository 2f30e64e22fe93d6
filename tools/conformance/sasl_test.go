//go:build conformance

package conformance

import (
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// caller returns a session on a new connection, which has not authenticated.
func (s session) caller(listener string) session {
	return s.as(fmt.Sprint("caller ", len(s.conns))).through(listener)
}

func (s session) handshake(mechanism string) session {
	s.at(1).do(&kmsg.SASLHandshakeRequest{Mechanism: mechanism})
	return s
}

// goOn shows whether the connection is served.
func (s session) goOn() { s.do(metadata()) }

func plainToken(authorizationID, user, secret string) string {
	return authorizationID + "\x00" + user + "\x00" + secret
}

// rawToken is token for a connection whose handshake was in version 0.
func (s session) rawToken(token string) (reply string, accepted bool) {
	c := s.connect(s.cluster.home())
	c.write(append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...))
	answer, err := c.readFrame()
	if err != nil && !c.closed {
		s.fail("a raw token: %w", err)
	}
	s.observe("the answer to a raw token", struct {
		Closed        bool
		SASLAuthBytes []byte
	}{c.closed, answer})
	return string(answer), !c.closed
}

// failing sends a token, and shows whether a refusal also closes the connection.
func (s session) failing(token string) {
	s.token(token)
	s.goOn()
}

var saslScenarios = []scenario{
	{name: "SASL out of turn", guarded: true, run: func(s session) {
		s.caller(lasting).goOn()
		s.caller(lasting).allowing(toldRefusal).failing(plainToken("", "ann", password))
		s.caller(lasting).handshake(plain).expecting(requestInExchange).goOn()
		s.caller(lasting).handshake(plain).handshake(plain).goOn()
		s.caller(lasting).handshake(plain).expecting(requestInExchange).do(apiVersions("conformance", "1.0"))

		c := s.caller(lasting)
		c.do(apiVersions("conformance", "1.0"))
		c.handshake(plain).token(plainToken("", "ann", password))
		c.do(apiVersions("conformance", "1.0"))
		c.handshake(plain).failing(plainToken("", "ann", password))

		tooNew := frameOf(apiVersions("conformance", "1.0"), 3)
		binary.BigEndian.PutUint16(tooNew[6:], 999)
		c = s.caller(lasting)
		c.sendBytes("version 999", tooNew, &kmsg.ApiVersionsResponse{})
		c.do(apiVersions("conformance", "1.0"))
		c.handshake(plain)
	}},
	{name: "SASL on a plaintext listener", run: func(s session) {
		for range s.versions(kmsg.SASLHandshake) {
			s.do(&kmsg.SASLHandshakeRequest{Mechanism: plain})
		}
		for range s.versions(kmsg.SASLAuthenticate) {
			s.failing(plainToken("", "ann", password))
		}
	}},
	{name: "SASL mechanisms that are not offered", guarded: true, run: func(s session) {
		for range s.versions(kmsg.SASLHandshake) {
			for _, mechanism := range []string{"GSSAPI", "plain", ""} {
				c := s.caller(lasting)
				c.do(&kmsg.SASLHandshakeRequest{Mechanism: mechanism})
				c.handshake(plain)
			}
		}
	}},
	{name: "SASL PLAIN", guarded: true, run: func(s session) {
		for range s.versions(kmsg.SASLAuthenticate) {
			s.caller(renewing).handshake(plain).failing(plainToken("", "ann", password))
			s.caller(renewing).handshake(plain).failing(plainToken("", "ann", "wrong"))
		}
		for _, token := range []string{
			plainToken("ann", "ann", password), plainToken("bob", "ann", password), plainToken("", "nobody", password), plainToken("", "ANN", password),
			plainToken("", "", password), plainToken("", "ann", ""), plainToken("", "ann", password+"\x00"), "ann", "",
		} {
			s.caller(lasting).handshake(plain).failing(token)
		}
	}},
	{name: "SASL SCRAM", guarded: true, run: func(s session) {
		const unusual = "pa\u00dfw\u00f6rd \ufb01\u00a0," // SASLprep would change it, and Kafka does not
		both, one, odd := s.name("both"), s.name("one"), s.name("a=b,c")
		s.setUp(upsertUsers(credential(both, scram256, password), credential(one, scram256, password), credential(odd, scram256, unusual)))
		s.setUp(upsertUsers(credential(both, scram512, password)))
		try := func(mechanism, user, secret string) {
			c := s.caller(renewing)
			s.observe("authenticated", c.scram(mechanism, user, secret))
			c.goOn()
		}
		for range s.versions(kmsg.SASLAuthenticate) {
			try(scram256, both, password)
			try(scram512, both, password)
			try(scram512, both, "wrong")
		}
		try(scram256, odd, unusual)
		try(scram512, one, password)
		try(scram256, s.name("nobody"), password)
	}},
	{name: "SASL SCRAM with faulty messages", guarded: true, run: func(s session) {
		user := s.user("u").login.user
		for _, first := range []string{
			"", "nonsense", "n,,n=" + user, "n,,r=abc", "n,,n=,r=abc", "n,,n=" + user + "=,r=abc", "p=tls-unique,,n=" + user + ",r=abc",
			"n,a=other,n=" + user + ",r=abc", "n,,n=" + user + ",r=abc,tokenauth=true", "n,a=" + user + ",n=" + user + ",r=abc", "n,,n=" + user + ",r=abc,colour=blue",
		} {
			s.caller(lasting).handshake(scram256).token(first)
		}
		for _, edit := range [][2]string{{",r=", ",r=x"}, {",p=", ",p=AAAA"}, {",p=", ",q="}, {"c=biws", "c=eSws"}} {
			c := s.caller(lasting).handshake(scram256).allowing(toldRefusal)
			converse(scram256, user, password, func(token string) (string, bool) {
				if strings.HasPrefix(token, "c=") {
					token = strings.Replace(token, edit[0], edit[1], 1)
				}
				return c.token(token)
			})
			c.goOn()
		}
	}},
	{name: "SASL with raw tokens", guarded: true, run: func(s session) {
		user := s.user("u").login.user
		for _, secret := range []string{password, "wrong"} {
			c := s.caller(lasting)
			c.at(0).do(&kmsg.SASLHandshakeRequest{Mechanism: plain})
			c.rawToken(plainToken("", "ann", secret))
			c.goOn()

			c = s.caller(lasting)
			c.at(0).do(&kmsg.SASLHandshakeRequest{Mechanism: scram256})
			s.observe("authenticated", converse(scram256, user, secret, c.rawToken))
			c.goOn()
		}
	}},
	{name: "SASL frames are small", guarded: true, run: func(s session) {
		overLimit := binary.BigEndian.AppendUint32(nil, 1<<19+1)
		s.caller(lasting).sendBytes("a length above sasl.server.max.receive.size", overLimit, &kmsg.ApiVersionsResponse{})
		s.caller(lasting).handshake(plain).sendBytes("the same after the handshake", overLimit, &kmsg.SASLAuthenticateResponse{})
	}},
	{name: "SASL re-authentication", guarded: true, run: func(s session) {
		user := s.user("u").login.user
		ann := func(listener string) session {
			c := s.caller(listener).handshake(plain)
			c.token(plainToken("", "ann", password))
			return c
		}
		s.since(kmsg.SASLAuthenticate, 1)
		ann(renewing).handshake(plain).failing(plainToken("", "ann", password))
		ann(renewing).handshake(plain).failing(plainToken("", "ann", "wrong"))
		ann(renewing).handshake(plain).failing(plainToken("", "bob", password))
		ann(renewing).handshake(plain).expecting(requestInExchange).goOn()
		ann(renewing).allowing(toldRefusal).handshake(scram256).failing("n,,n=" + user + ",r=abc")
		ann(renewing).allowing(toldRefusal).handshake("GSSAPI").goOn()
		ann(renewing).failing(plainToken("", "ann", password))

		expired := ann(brief)
		time.Sleep(2 * time.Duration(sessionLifetimes[brief]) * time.Millisecond) // the time itself is the condition
		expired.goOn()

		c := s.caller(renewing)
		c.scram(scram256, user, password)
		s.setUp(deleteCredentials(user, scramCodes[scram256]))
		c.goOn()
		s.observe("a deleted user authenticates again", c.scram(scram256, user, password))
	}},
}

type upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion

var userScenarios = []scenario{
	{name: "SCRAM credentials are made, changed and deleted", guarded: true, run: func(s session) {
		a, b := s.name("a"), s.name("b")
		s.do(describeUsers(a))
		s.do(upsertUsers(credential(a, scram256, password), credential(b, scram512, password)))
		s.do(upsertUsers(*with(new(credential(a, scram512, password)), func(c *upsertion) { c.Iterations = 16384 })))
		s.do(describeUsers())
		s.do(describeUsers(a, s.name("nobody"), b, b, ""))
		s.do(upsertUsers(credential(a, scram256, "changed")))
		s.observe("the old password works", s.caller(lasting).scram(scram256, a, password))
		s.observe("the new password works", s.caller(lasting).scram(scram256, a, "changed"))
		s.do(deleteCredentials(a, 1))
		s.do(deleteCredentials(a, 1))
		s.do(describeUsers(a))
		s.do(deleteCredentials(a, 2))
		s.do(describeUsers(a, b))
		s.do(upsertUsers())
	}},
	{name: "SCRAM credentials that are refused", guarded: true, run: func(s session) {
		a, b := s.name("a"), s.name("b")
		for _, edit := range []func(*upsertion){
			func(c *upsertion) { c.Name = "" }, func(c *upsertion) { c.Mechanism = 0 }, func(c *upsertion) { c.Mechanism = 3 },
			func(c *upsertion) { c.Iterations = 4095 }, func(c *upsertion) { c.Iterations = 16385 }, func(c *upsertion) { c.Iterations = -1 },
		} {
			s.do(upsertUsers(*with(new(credential(a, scram256, password)), edit), credential(b, scram256, password)))
		}
		s.do(upsertUsers(credential(a, scram256, password), credential(a, scram256, "other")))
		s.do(describeUsers(a))
		s.do(deleteCredentials("", 1))
		s.do(deleteCredentials(b, 0))
		s.do(deleteCredentials(b, 2))
		s.do(deleteCredentials(b, 1, 1))
		s.do(with(deleteCredentials(b, 1), func(r *kmsg.AlterUserSCRAMCredentialsRequest) {
			r.Upsertions = []upsertion{credential(b, scram256, password)}
		}))
		s.do(describeUsers(b))
		s.expecting(bothMechanisms).do(upsertUsers(credential(s.name("c"), scram256, password), credential(s.name("c"), scram512, password)))
		s.expecting(bothMechanisms).do(describeUsers(s.name("c")))
	}},
}
