package certs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// maxFileBytes is many times the size of a store of every public authority.
const maxFileBytes = 4 << 20

// contents is what a spec's stores held at one moment, or why they could not be read.
type contents struct {
	chain, key, trusted []byte
	err                 error
}

func (s Spec) read() contents {
	chain, chainErr := readStore(s.KeyStore.File, s.KeyStore.Chain)
	key, keyErr := readStore(s.KeyStore.KeyFile, s.KeyStore.Key)
	trusted, trustedErr := readStore(s.TrustStore.File, s.TrustStore.Certificates)
	return contents{chain, key, trusted, cmp.Or(chainErr, keyErr, trustedErr)}
}

func (c contents) equal(other contents) bool {
	return bytes.Equal(c.chain, other.chain) && bytes.Equal(c.key, other.key) && bytes.Equal(c.trusted, other.trusted) &&
		fmt.Sprint(c.err) == fmt.Sprint(other.err)
}

func readStore(path, inline string) ([]byte, error) {
	if path == "" {
		return []byte(inline), nil
	}
	if bytes.Contains([]byte(path), pemBegin) { // the error from opening it would repeat the key
		return nil, errors.New("PEM text is given where the name of a file belongs")
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe must not hold up handshakes
	if err != nil {
		return nil, err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("%s has %d bytes, and a store may have %d", path, info.Size(), maxFileBytes)
	case info.Size() == 0:
		return nil, fmt.Errorf("%s is empty", path)
	}
	return io.ReadAll(io.LimitReader(file, maxFileBytes))
}
