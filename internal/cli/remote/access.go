package remote

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"

	"github.com/penstock-broker/penstock/internal/clientsec"
)

// Access is how connections are secured. The zero value is plaintext, with no user.
type Access struct {
	TLS *tls.Config
	// Mechanism may be empty, for the best that the broker offers.
	Mechanism, User, Password string
}

// dial connects to HOST:PORT or unix:PATH.
func (a Access) dial(ctx context.Context, address string) (net.Conn, error) {
	network := "tcp"
	target, local := strings.CutPrefix(address, "unix:")
	if local {
		network = "unix"
	}
	socket, err := new(net.Dialer).DialContext(ctx, network, target)
	if err != nil || a.TLS == nil {
		return socket, err
	}
	return clientsec.Encrypt(ctx, socket, address, a.TLS)
}

func (a Access) choose(address string, offered []string) (string, error) {
	mechanism, err := clientsec.Choose(a.User, a.Mechanism, offered, a.TLS != nil)
	if err != nil {
		return "", fmt.Errorf("%w at %s: %w", clientsec.ErrAuthentication, address, err)
	}
	return mechanism, nil
}
