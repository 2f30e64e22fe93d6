package conformance

import (
	"crypto/pbkdf2"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"
)

const (
	plain    = "PLAIN"
	scram256 = "SCRAM-SHA-256"
	scram512 = "SCRAM-SHA-512"

	// password is every user's.
	password = "correct-horse"

	// The listeners of a guarded cluster, which differ in how long a session lasts.
	lasting  = "LASTING"
	renewing = "RENEWING"
	brief    = "BRIEF"
)

var sessionLifetimes = map[string]int{lasting: 0, renewing: 3_600_000, brief: 200}

var scramHashes = map[string]scram.HashGeneratorFcn{scram256: scram.SHA256, scram512: scram.SHA512}

// scramCodes are the mechanisms as the credential APIs number them.
var scramCodes = map[string]int8{scram256: 1, scram512: 2}

// login says which listener a session connects to, and as whom. With no user, the scenario does the talking.
type login struct{ listener, user string }

func (s session) through(listener string) session { s.login = login{listener: listener}; return s }

// user sets up a user, and returns a session that logs in with SCRAM-SHA-256.
func (s session) user(base string) session {
	s.setUp(upsertUsers(credential(s.name(base), scram256, password)))
	s.login = login{lasting, s.name(base)}
	return s
}

func (s session) setUp(request kmsg.Request) {
	if answer := s.aside().do(request); !succeeded(answer) {
		s.fail("set up with %s: %v", kmsg.NameForKey(request.Key()), errorCodes(answer))
	}
}

func (s session) principal() string { return "User:" + s.login.user }

// logIn authenticates a new connection, outside the comparison.
func (s session) logIn(broker int32) {
	quiet := session{sessionState: s.sessionState, clientID: s.clientID, login: s.login, broker: &broker, unseen: true}
	if !quiet.scram(scram256, s.login.user, password) {
		s.fail("%s cannot log in", s.login.user)
	}
}

// scram goes through a whole exchange, and reports whether both sides were satisfied.
func (s session) scram(mechanism, user, secret string) bool {
	version := int16(1) // after version 0, tokens have no header
	handshake := s
	handshake.version = &version
	handshake.do(&kmsg.SASLHandshakeRequest{Mechanism: mechanism})
	return converse(mechanism, user, secret, s.token)
}

// token sends one token of an exchange and returns the broker's.
func (s session) token(token string) (reply string, accepted bool) {
	answer := ask[*kmsg.SASLAuthenticateResponse](s, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(token)})
	return string(answer.SASLAuthBytes), answer.ErrorCode == 0 && len(answer.SASLAuthBytes) > 0
}

func converse(mechanism, user, secret string, exchange func(token string) (reply string, accepted bool)) bool {
	client, _ := scramHashes[mechanism].NewClientUnprepped(user, secret, "") // never fails
	conversation := client.NewConversation()
	for reply, accepted := "", true; accepted; {
		token, err := conversation.Step(reply)
		if err != nil || conversation.Done() {
			break
		}
		reply, accepted = exchange(token)
	}
	return conversation.Valid()
}

func credential(user, mechanism, secret string) kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
	const iterations = 4096
	hash, salt := scramHashes[mechanism], []byte("a pinch of salt")
	salted, _ := pbkdf2.Key(hash, secret, salt, iterations, hash().Size()) // fails only on a wrong length
	return kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: user, Mechanism: scramCodes[mechanism], Iterations: iterations, Salt: salt, SaltedPassword: salted}
}

func upsertUsers(credentials ...kmsg.AlterUserSCRAMCredentialsRequestUpsertion) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: credentials}
}

func deleteCredentials(user string, mechanisms ...int8) *kmsg.AlterUserSCRAMCredentialsRequest {
	request := &kmsg.AlterUserSCRAMCredentialsRequest{}
	for _, mechanism := range mechanisms {
		request.Deletions = append(request.Deletions, kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: user, Mechanism: mechanism})
	}
	return request
}

func describeUsers(names ...string) *kmsg.DescribeUserSCRAMCredentialsRequest {
	request := &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{}} // Kafka never answers a null list that it denies
	for _, name := range names {
		request.Users = append(request.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
	}
	return request
}
