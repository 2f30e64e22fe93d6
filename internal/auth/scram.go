package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
)

// The messages of RFC 5802, without channel binding. The server is written here because
// libraries refuse the repeated nonce of librdkafka before 2.6.1, which kcat is built on.
const (
	scramName       = `(?:[^\x00=,]|=2C|=3D)+`
	scramNonce      = `[\x21-\x2b\x2d-\x7e]+`
	scramBase64     = `[A-Za-z0-9+/=]+`
	scramExtensions = `(?:,[A-Za-z]+=[^\x00,]+)*`
)

var (
	clientFirst  = regexp.MustCompile(`^([ny],(?:a=(` + scramName + `))?,)(n=(` + scramName + `),r=(` + scramNonce + `)(` + scramExtensions + `))$`)
	clientFinal  = regexp.MustCompile(`^(c=(` + scramBase64 + `),r=(` + scramNonce + `)` + scramExtensions + `),p=(` + scramBase64 + `)$`)
	unescapeName = strings.NewReplacer("=2C", ",", "=3D", "=")
)

// scramState is what the final message is checked against.
type scramState struct {
	header, clientNonce, nonce string
	// transcript is the start of the text that both sides sign.
	transcript string
}

func (x *Exchange) scramFirst(token string) ([]byte, error) {
	found := clientFirst.FindStringSubmatch(token)
	if found == nil {
		return nil, badToken(x.Mechanism, "is not a client's first message without channel binding")
	}
	header, actAs, bare, name, clientNonce, extensions := found[1], found[2], found[3], found[4], found[5], found[6]
	x.User = unescapeName.Replace(name)
	switch {
	case actAs != "" && actAs != name:
		return nil, badToken(x.Mechanism, "asks to act as another user")
	case strings.Contains(strings.ToLower(extensions), ",tokenauth=true"):
		return nil, badToken(x.Mechanism, "offers a delegation token, and this broker has none")
	}
	stored, known := x.directory.lookUp(x.User)[x.Mechanism]
	if !known {
		return nil, errCredentials
	}
	nonce := clientNonce + rand.Text()
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", nonce, base64.StdEncoding.EncodeToString(stored.Salt), stored.Iterations)
	x.scram = &scramState{header: header, clientNonce: clientNonce, nonce: nonce, transcript: bare + "," + reply + ","}
	return []byte(reply), nil
}

func (x *Exchange) scramFinal(token string) ([]byte, error) {
	found := clientFinal.FindStringSubmatch(token)
	if found == nil {
		return nil, badToken(x.Mechanism, "is not a client's final message")
	}
	state, signed, binding, nonce := x.scram, x.scram.transcript+found[1], found[2], found[3]
	if binding != base64.StdEncoding.EncodeToString([]byte(state.header)) {
		return nil, badToken(x.Mechanism, "does not repeat the header of the first")
	}
	if nonce != state.nonce && nonce != state.clientNonce+state.nonce {
		return nil, badToken(x.Mechanism, "has the wrong nonce")
	}
	// Looked up again, in case the password has been changed meanwhile.
	stored, known := x.directory.lookUp(x.User)[x.Mechanism]
	newHash := hashes[x.Mechanism]
	clientKey := sign(newHash, stored.StoredKey, signed)
	proof, err := base64.StdEncoding.DecodeString(found[4])
	if !known || err != nil || len(proof) != len(clientKey) {
		return nil, errCredentials
	}
	subtle.XORBytes(clientKey, clientKey, proof)
	if !hmac.Equal(digest(newHash, clientKey), stored.StoredKey) {
		return nil, errCredentials
	}
	return base64.StdEncoding.AppendEncode([]byte("v="), sign(newHash, stored.ServerKey, signed)), nil
}
