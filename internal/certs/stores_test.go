package certs_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/certs"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/harness"
)

const (
	storeSecret = "store-secret"
	keySecret   = "key-secret-é"
	wrongSecret = "wrong-secret"
)

// workshop makes stores of one identity with the tools that operators use.
type workshop struct {
	*testing.T
	dir       string
	authority *certstest.Authority
	id        certstest.Identity
}

func newWorkshop(t *testing.T, tools ...string) *workshop {
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skip(err)
		}
	}
	authority := certstest.NewAuthority(t)
	return &workshop{t, t.TempDir(), authority, authority.Issue("", "broker")}
}

// make runs a command whose last argument is to be the path of a file, and returns that.
func (w *workshop) make(name string, argv ...string) string {
	w.Helper()
	path := filepath.Join(w.dir, name)
	command := harness.Command(append(argv, path)...)
	command.Env = append(command.Environ(), "LC_ALL=C.UTF-8")
	_, _, err := harness.Run(w.Context(), command)
	must(w.T, err)
	return path
}

// works has a client with a certificate connect, which takes both stores.
func (w *workshop) works(keys certs.KeyStore, trusted certs.TrustStore, chainLength int) {
	w.Helper()
	source, err := certs.OpenServer(certs.Spec{KeyStore: keys, TrustStore: trusted, ClientAuth: "required"}, nil)
	must(w.T, err)
	state, err := connect(w.T, source.Server(), w.authority.ClientConfig(w.authority.Issue("client")))
	if must(w.T, err); len(state.PeerCertificates) != chainLength {
		w.Errorf("%s presents %d certificates, want %d", keys, len(state.PeerCertificates), chainLength)
	}
}

func (w *workshop) fails(keys certs.KeyStore, trusted certs.TrustStore, want string) {
	w.Helper()
	_, err := certs.OpenClient(certs.Spec{KeyStore: keys, TrustStore: trusted}, nil)
	if wantError(w.T, err, want); err != nil && strings.Contains(err.Error(), "-secret") {
		w.Errorf("a password is in the error: %v", err)
	}
}

// survivesDamage cuts a store short at many places. None may be taken for a whole one.
func (w *workshop) survivesDamage(keys certs.KeyStore) {
	whole := read(w.T, keys.File)
	for sizeBytes := 1; sizeBytes < len(whole)-1; sizeBytes += 97 {
		keys.File = write(w.T, w.dir+"/cut", whole[:sizeBytes])
		w.fails(keys, certs.TrustStore{}, keys.File)
	}
}

func TestPEMAsPeopleWriteIt(t *testing.T) {
	w := newWorkshop(t)
	key, cert, ca := read(t, w.id.KeyFile), read(t, w.id.CertFile), read(t, w.id.CAFile)
	for _, lineEnd := range []string{"\n", "\r\n", " ", ""} {
		as := strings.NewReplacer("\n", lineEnd).Replace
		w.works(certs.KeyStore{Key: as(key), Chain: as(cert + ca)}, certs.TrustStore{Certificates: as(ca)}, 2)
		w.works(certs.KeyStore{Type: "PEM", File: write(t, w.dir+"/all", as("\ufeffBag Attributes\n"+ca+key+cert))}, certs.TrustStore{File: w.id.CAFile}, 2)
	}
	w.survivesDamage(certs.KeyStore{File: w.id.StoreFile})
}

func TestKeysFromOpenSSL(t *testing.T) {
	w := newWorkshop(t, "openssl")
	trusted := certs.TrustStore{File: w.id.CAFile}
	encrypted := func(command string) certs.KeyStore {
		argv := append(strings.Fields(command), "-in", w.id.KeyFile, "-passout", "pass:"+keySecret, "-out")
		return certs.KeyStore{File: w.id.CertFile, KeyFile: w.make("key", argv...), KeyPassword: keySecret}
	}
	for _, scheme := range []string{"-v2 aes256", "-v2 aes128 -v2prf hmacWithSHA1", "-v2 des3", "-v1 PBE-SHA1-3DES", "-scrypt"} {
		keys := encrypted("openssl pkcs8 -topk8 " + scheme)
		w.works(keys, trusted, 1)
		for _, keys.KeyPassword = range []string{"", wrongSecret} {
			w.fails(keys, trusted, "password is wrong or missing")
		}
	}
	w.works(encrypted("openssl ec"), trusted, 1)
	w.fails(encrypted("openssl ec -aes256"), trusted, "convert it with openssl pkcs8")
	w.fails(encrypted("openssl pkcs8 -topk8 -v2 camellia256"), trusted, "convert it with openssl pkcs8")
}

func TestStoresFromKeytool(t *testing.T) {
	w := newWorkshop(t, "openssl", "keytool")
	keytool := func(name, command string) string {
		return w.make(name, strings.Fields("keytool -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -noprompt "+command)...)
	}
	exported := w.make("openssl.p12", "openssl", "pkcs12", "-export", "-name", "broker", "-in", w.id.StoreFile, "-certfile", w.id.CAFile, "-passout", "pass:"+storeSecret, "-out")
	convert := "-importkeystore -srckeystore " + exported + " -srcalias broker -srcstorepass " + storeSecret + " -deststorepass " + storeSecret
	trust := "-importcert -alias ca -file " + w.id.CAFile + " -storepass " + storeSecret
	w.works(certs.KeyStore{File: exported, Password: storeSecret}, certs.TrustStore{File: w.id.CAFile}, 2)

	for kind, keyPassword := range map[string]string{"JKS": keySecret, "PKCS12": storeSecret} {
		// As in Kafka, the type is JKS unless a setting says otherwise.
		keys := certs.KeyStore{Type: "JKS", Password: storeSecret, KeyPassword: keyPassword}
		keys.File = keytool(kind, convert+" -deststoretype "+kind+" -destkeypass "+keyPassword+" -destkeystore")
		trusted := certs.TrustStore{Type: "JKS", File: keytool(kind+"-trust", trust+" -storetype "+kind+" -keystore"), Password: storeSecret}
		w.works(keys, trusted, 2)
		w.survivesDamage(keys)
		w.fails(certs.KeyStore{File: keys.File, Password: wrongSecret}, trusted, "the store's password is wrong")
		w.fails(keys, certs.TrustStore{File: trusted.File, Password: wrongSecret}, "the store's password is wrong")
		w.fails(certs.KeyStore{File: trusted.File, Password: storeSecret}, trusted, "private key")
		if kind == "JKS" {
			w.works(keys, certs.TrustStore{File: trusted.File}, 2)
			w.fails(certs.KeyStore{File: keys.File, Password: storeSecret}, trusted, "the key's password is wrong")
		}

		// One file may be both stores, but the issuer of its key is trusted only once it has an entry of its own.
		both := certs.TrustStore{File: keys.File, Password: storeSecret}
		source, err := certs.OpenServer(certs.Spec{KeyStore: keys, TrustStore: both, ClientAuth: "required"}, nil)
		must(t, err)
		_, err = connect(t, source.Server(), w.authority.ClientConfig(w.authority.Issue("client")))
		wantError(t, err, "unknown authority")
		keytool(kind, trust+" -keystore")
		w.works(keys, both, 2)
	}
}
