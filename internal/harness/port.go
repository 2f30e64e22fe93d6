package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Ports come from below Linux's ephemeral range. One from inside it could go
// to an outgoing connection while its broker is down for a restart.
const (
	firstPort = 20000
	portCount = 12000
)

// FreeAddr returns a loopback host:port that nothing listens on, and that no
// other caller, in any process, is given while this process lives.
func FreeAddr() (string, error) {
	const attempts = 100
	var last error
	for range attempts {
		port := firstPort + rand.IntN(portCount)
		if last = claimPort(port); last == nil {
			return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)), nil
		}
	}
	return "", fmt.Errorf("find a free port: %w", last)
}

// claimPort marks the port as ours with an abstract socket name, which the
// kernel frees when the process exits.
func claimPort(port int) error {
	// A concurrent fork must not keep the probe bound once it is closed here.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	claim, err := bindSocket(unix.AF_UNIX, &unix.SockaddrUnix{Name: "@penstock-harness-port-" + strconv.Itoa(port)})
	if err != nil {
		return err
	}
	probe, err := bindSocket(unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
	if err != nil {
		return errors.Join(err, unix.Close(claim))
	}
	return unix.Close(probe)
}

func bindSocket(family int, addr unix.Sockaddr) (int, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if err := unix.Bind(fd, addr); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// fillAddrs gives each empty address a free one.
func fillAddrs(addrs ...*string) (err error) {
	for _, addr := range addrs {
		if *addr != "" {
			continue
		}
		if *addr, err = FreeAddr(); err != nil {
			return err
		}
	}
	return nil
}
