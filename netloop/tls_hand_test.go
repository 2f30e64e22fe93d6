package netloop

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"net"
	"slices"
	"strings"
)

const (
	recordHandshake = 22
	recordData      = 23
)

// handClient writes the records of TLS 1.3 by hand, since crypto/tls never starts a key update. It reads through crypto/tls.
type handClient struct {
	f        *fixture
	socket   net.Conn
	reader   *tls.Conn
	secret   []byte
	sequence uint64
}

func (f *fixture) dialByHand() *handClient {
	var secrets strings.Builder
	config := f.client.Clone()
	config.KeyLogWriter = &secrets
	c := &handClient{f: f, socket: f.dialTCP(f.addr)}
	c.reader = tls.Client(c.socket, config)
	f.check(c.reader.Handshake())
	if c.reader.ConnectionState().CipherSuite != tls.TLS_AES_128_GCM_SHA256 {
		f.Skip("this processor has no AES, so another cipher was chosen")
	}
	_, line, _ := strings.Cut(secrets.String(), "CLIENT_TRAFFIC_SECRET_0")
	var err error
	c.secret, err = hex.DecodeString(strings.Fields(line)[1])
	f.check(err)
	return c
}

func (c *handClient) expand(label string, sizeBytes int) []byte {
	label = "tls13 " + label
	key, err := hkdf.Expand(sha256.New, c.secret, string([]byte{0, byte(sizeBytes), byte(len(label))})+label+"\x00", sizeBytes)
	c.f.check(err)
	return key
}

func (c *handClient) seal(kind byte, content []byte) []byte {
	block, err := aes.NewCipher(c.expand("key", 16))
	c.f.check(err)
	aead, err := cipher.NewGCM(block)
	c.f.check(err)
	nonce := c.expand("iv", aead.NonceSize())
	binary.BigEndian.PutUint64(nonce[4:], binary.BigEndian.Uint64(nonce[4:])^c.sequence)
	c.sequence++
	header := binary.BigEndian.AppendUint16([]byte{recordData, 3, 3}, uint16(len(content)+1+aead.Overhead()))
	return append(header, aead.Seal(nil, nonce, append(slices.Clip(content), kind), header)...)
}

// updateKeys changes this end's keys and, if asked to, has the broker change its own.
func (c *handClient) updateKeys(both bool) {
	const keyUpdate = 24
	message := []byte{keyUpdate, 0, 0, 1, 0}
	if both {
		message[4] = 1
	}
	c.f.send(c.socket, c.seal(recordHandshake, message))
	c.secret, c.sequence = c.expand("traffic upd", sha256.Size), 0
}
