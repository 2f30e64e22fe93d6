package auth

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"unicode/utf8"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// The SASL mechanisms.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
)

// Kafka's bounds on the cost of a hash.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

const (
	// MaxNameBytes bounds a user, a principal, a host and a client id where they are stored.
	MaxNameBytes = 1024
	maxSaltBytes = 256
	saltBytes    = 32
)

var hashes = map[string]func() hash.Hash{ScramSHA256: sha256.New, ScramSHA512: sha512.New}

// Credential is what is stored of a password for one SCRAM mechanism. Nobody can authenticate with it.
type Credential struct {
	Iterations int32  `json:"iterations"`
	Salt       []byte `json:"salt"`
	StoredKey  []byte `json:"stored_key"`
	ServerKey  []byte `json:"server_key"`
}

// Credentials are one user's, by mechanism.
type Credentials map[string]Credential

// CheckUserName refuses a name that cannot be stored.
func CheckUserName(name string) error {
	if name == "" || len(name) > MaxNameBytes || !utf8.ValidString(name) {
		return errcode.New(errcode.UnacceptableCredential, "a user's name must be 1 to %d bytes of UTF-8", MaxNameBytes)
	}
	return nil
}

// NewCredential derives the stored keys from a salted password, as clients send it.
func NewCredential(mechanism string, iterations int32, salt, saltedPassword []byte) (Credential, error) {
	newHash := hashes[mechanism]
	switch {
	case newHash == nil:
		return Credential{}, errcode.New(errcode.UnsupportedSaslMechanism, "a credential is for %s or %s", ScramSHA256, ScramSHA512)
	case iterations < MinIterations || iterations > MaxIterations:
		return Credential{}, errcode.New(errcode.UnacceptableCredential, "%d iterations are not from %d to %d", iterations, MinIterations, MaxIterations)
	case len(salt) == 0 || len(salt) > maxSaltBytes:
		return Credential{}, errcode.New(errcode.UnacceptableCredential, "a salt of %d bytes is not from 1 to %d", len(salt), maxSaltBytes)
	case len(saltedPassword) != newHash().Size():
		return Credential{}, errcode.New(errcode.UnacceptableCredential, "a salted password for %s has %d bytes, not %d", mechanism, newHash().Size(), len(saltedPassword))
	}
	return Credential{
		Iterations: iterations, Salt: append([]byte(nil), salt...),
		StoredKey: storedKey(newHash, saltedPassword), ServerKey: sign(newHash, saltedPassword, "Server Key"),
	}, nil
}

// HashPassword returns credentials for both SCRAM mechanisms.
func HashPassword(password string) (Credentials, error) {
	if password == "" {
		return nil, errcode.New(errcode.UnacceptableCredential, "the password is empty")
	}
	all := Credentials{}
	for mechanism, newHash := range hashes {
		salt := randomBytes(saltBytes)
		salted, err := pbkdf2.Key(newHash, password, salt, MinIterations, newHash().Size())
		if err != nil {
			return nil, err
		}
		if all[mechanism], err = NewCredential(mechanism, MinIterations, salt, salted); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// matches takes milliseconds. It takes them for an unknown user too, so that the time does not give names away.
func (c Credentials) matches(password string) bool {
	mechanism := ScramSHA256
	if _, has := c[mechanism]; !has && len(c) > 0 {
		mechanism = ScramSHA512
	}
	stored, known := c[mechanism]
	if !known {
		stored = Credential{Iterations: MinIterations, Salt: make([]byte, saltBytes)}
	}
	newHash := hashes[mechanism]
	salted, err := pbkdf2.Key(newHash, password, stored.Salt, int(stored.Iterations), newHash().Size())
	return err == nil && hmac.Equal(storedKey(newHash, salted), stored.StoredKey)
}

// PlainUsers are users whose passwords the configuration gives.
type PlainUsers map[string]saltedDigest

// saltedDigest is a fast hash: the password is in a file anyway, and this only keeps it out of dumps and logs.
type saltedDigest struct{ salt, digest []byte }

// HashPlainUsers takes passwords by user.
func HashPlainUsers(passwords map[string]string) PlainUsers {
	users := make(PlainUsers, len(passwords))
	for user, password := range passwords {
		salt := randomBytes(saltBytes)
		users[user] = saltedDigest{salt, sign(sha256.New, salt, password)}
	}
	return users
}

func (u PlainUsers) match(user, password string) bool {
	return hmac.Equal(sign(sha256.New, u[user].salt, password), u[user].digest)
}

func storedKey(newHash func() hash.Hash, saltedPassword []byte) []byte {
	return digest(newHash, sign(newHash, saltedPassword, "Client Key"))
}

func digest(newHash func() hash.Hash, content []byte) []byte {
	h := newHash()
	h.Write(content)
	return h.Sum(nil)
}

func sign(newHash func() hash.Hash, key []byte, text string) []byte {
	mac := hmac.New(newHash, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func randomBytes(count int) []byte {
	random := make([]byte, count)
	_, _ = rand.Read(random) // it never fails
	return random
}
