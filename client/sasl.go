package client

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/xdg-go/scram"

	"github.com/penstock-broker/penstock/internal/clientsec"
)

// maxIterations is far above Kafka's 16,384, and keeps an impostor from tying the client up.
const maxIterations = 1 << 18

// SASL is a user's name and password, for [Config]. Printing or logging one
// never shows the password. Clients may share one, and then share SCRAM's costly key derivation.
type SASL struct {
	mechanism, user string
	// begin is nil unless NewSASL made the value. The password lives in this closure, where fmt cannot see it.
	begin func(mechanism string) exchange
}

// An exchange answers each token of the broker, and is first called with none.
// It is finished once it needs to hear no more.
type exchange func(challenge string) (token string, finished bool, err error)

// NewSASL returns the credentials of a user. The mechanism is "SCRAM-SHA-512",
// "SCRAM-SHA-256" or "PLAIN". If it is empty, the first of these that the broker
// offers is used, but PLAIN, which sends the password itself, only over TLS.
func NewSASL(mechanism, user, password string) (*SASL, error) {
	switch {
	case mechanism != "" && !slices.Contains(clientsec.Mechanisms, mechanism):
		return nil, fmt.Errorf("the SASL mechanism must be one of %s", strings.Join(clientsec.Mechanisms, ", ")) // it may be a misplaced password
	case user == "" || password == "":
		return nil, errors.New("SASL needs a user and a password")
	case strings.ContainsRune(user+password, 0):
		return nil, errors.New("a SASL user or password cannot hold a NUL character")
	}
	// Kafka does not normalise names and passwords. Without that step, nothing fails.
	sha256, _ := scram.SHA256.NewClientUnprepped(user, password, "")
	sha512, _ := scram.SHA512.NewClientUnprepped(user, password, "")
	return &SASL{mechanism, user, func(chosen string) exchange {
		switch chosen {
		case clientsec.ScramSHA256:
			return scramExchange(sha256.NewConversation())
		case clientsec.ScramSHA512:
			return scramExchange(sha512.NewConversation())
		default:
			return func(string) (string, bool, error) { return "\x00" + user + "\x00" + password, true, nil }
		}
	}}, nil
}

var iterationsField = regexp.MustCompile(`,i=([^,]*)`)

func scramExchange(conversation *scram.ClientConversation) exchange {
	return func(challenge string) (string, bool, error) {
		for _, field := range iterationsField.FindAllStringSubmatch(challenge, -1) {
			if count, err := strconv.Atoi(field[1]); err != nil || count > maxIterations {
				return "", false, fmt.Errorf("it asks for %.20q iterations, and the limit is %d", field[1], maxIterations)
			}
		}
		token, err := conversation.Step(challenge)
		return token, conversation.Valid(), err
	}
}
