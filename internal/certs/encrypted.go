package certs

import (
	"bytes"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"math/big"
	"slices"
	"unicode/utf16"

	"github.com/youmark/pkcs8"
)

// maxIterations keeps a damaged count from holding up handshakes for minutes.
const maxIterations = 10_000_000

var (
	oidPBES2           = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}
	oidPBEWithSHA1TDES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}

	errKeyScheme = errors.New("the key's encryption is not supported; convert it with openssl pkcs8 -topk8 -v2 aes256")
)

// decryptKey opens an encrypted PKCS#8 key.
func decryptKey(encoded []byte, password string) (key any, err error) {
	defer func() { // ciphers panic at a length that does not suit them
		if recover() != nil {
			key, err = nil, errKeyKind
		}
	}()
	var info struct {
		Scheme pkix.AlgorithmIdentifier
		Data   []byte
	}
	switch _, err := asn1.Unmarshal(encoded, &info); {
	case err != nil:
		return nil, errKeyKind
	case password == "":
		return nil, errKeyPassword
	case info.Scheme.Algorithm.Equal(oidPBEWithSHA1TDES):
		return decryptTripleDES(info.Scheme.Parameters.FullBytes, info.Data, password)
	case !info.Scheme.Algorithm.Equal(oidPBES2):
		return nil, errKeyScheme
	}
	switch key, err = pkcs8.ParsePKCS8PrivateKey(encoded, []byte(password)); {
	case err == nil:
		return key, nil
	case err.Error() == "pkcs8: incorrect password": // the library has no value to compare with
		return nil, errKeyPassword
	default:
		return nil, errKeyScheme
	}
}

// decryptTripleDES opens PBE-SHA1-3DES. Older Java reads nothing newer, so keys that were made for Kafka often have it.
func decryptTripleDES(encodedParameters, data []byte, password string) (any, error) {
	var parameters struct {
		Salt       []byte
		Iterations int
	}
	if _, err := asn1.Unmarshal(encodedParameters, &parameters); err != nil || parameters.Iterations > maxIterations {
		return nil, errKeyKind
	}
	const forKey, forIV = 1, 2
	block, err := des.NewTripleDESCipher(derive(forKey, 24, password, parameters.Salt, parameters.Iterations))
	if err != nil {
		return nil, err
	}
	plain := make([]byte, len(data))
	cipher.NewCBCDecrypter(block, derive(forIV, des.BlockSize, password, parameters.Salt, parameters.Iterations)).CryptBlocks(plain, data)
	key, err := x509.ParsePKCS8PrivateKey(plain) // which ignores the padding
	if err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}

// derive is the key derivation of PKCS#12 with SHA-1, which no library exports.
func derive(purpose byte, sizeBytes int, password string, salt []byte, iterations int) (derived []byte) {
	wholeBlocks := func(data []byte) []byte {
		return bytes.Repeat(data, sha1.BlockSize)[:(len(data)+sha1.BlockSize-1)/sha1.BlockSize*sha1.BlockSize]
	}
	var wide []byte
	for _, unit := range utf16.Encode([]rune(password + "\x00")) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	input := slices.Concat(wholeBlocks([]byte{purpose}), wholeBlocks(salt), wholeBlocks(wide))
	for len(derived) < sizeBytes {
		digest := sha1.Sum(input)
		for range iterations - 1 {
			digest = sha1.Sum(digest[:])
		}
		derived = append(derived, digest[:]...)
		step := new(big.Int).SetBytes(wholeBlocks(digest[:]))
		step.Add(step, big.NewInt(1))
		for block := range slices.Chunk(input[sha1.BlockSize:], sha1.BlockSize) {
			sum := new(big.Int).Add(step, new(big.Int).SetBytes(block))
			copy(block, sum.FillBytes(make([]byte, 1+sha1.BlockSize))[1:])
		}
	}
	return derived[:sizeBytes]
}
