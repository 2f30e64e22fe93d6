package netloop

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const maxUnixPathBytes = len(unix.RawSockaddrUnix{}.Path) - 1

// listenUnix binds a socket file, or an abstract name if the path starts with @.
func listenUnix(path string) (*Listener, error) {
	if path == "" || len(path) > maxUnixPathBytes {
		return nil, fmt.Errorf("the path of a Unix socket must have 1 to %d bytes, and %q has %d", maxUnixPathBytes, path, len(path))
	}
	fd, err := unixSocket()
	if err != nil {
		return nil, err
	}
	l := &Listener{fd: fd, addr: &net.UnixAddr{Net: "unix", Name: path}}
	if err := l.bindUnix(path); err != nil {
		return nil, fmt.Errorf("listen on unix:%s: %w", path, errors.Join(err, l.Close()))
	}
	return l, nil
}

func unixSocket() (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	return fd, os.NewSyscallError("socket", err)
}

func (l *Listener) bindUnix(path string) error {
	abstract := strings.HasPrefix(path, "@")
	err := unix.Bind(l.fd, &unix.SockaddrUnix{Name: path})
	if errors.Is(err, unix.EADDRINUSE) && !abstract {
		if err = removeStaleSocket(path); err == nil {
			err = unix.Bind(l.fd, &unix.SockaddrUnix{Name: path})
		}
	}
	if err == nil && !abstract {
		l.file, err = os.Lstat(path)
	}
	if err != nil {
		return err
	}
	return os.NewSyscallError("listen", unix.Listen(l.fd, math.MaxInt32)) // the kernel caps it at somaxconn
}

// removeStaleSocket removes the socket file that a killed process left, and nothing else.
func removeStaleSocket(path string) error {
	if info, err := os.Lstat(path); err != nil {
		return err
	} else if info.Mode().Type() != fs.ModeSocket {
		return errors.New("the path is taken by a file that is not a socket")
	}
	probe, err := unixSocket()
	if err != nil {
		return err
	}
	defer unix.Close(probe)
	switch err := unix.Connect(probe, &unix.SockaddrUnix{Name: path}); {
	case errors.Is(err, unix.ECONNREFUSED):
		return os.Remove(path)
	case err == nil, errors.Is(err, unix.EAGAIN):
		return fmt.Errorf("%w: another process is listening on it", unix.EADDRINUSE)
	default:
		return fmt.Errorf("cannot tell whether the socket is in use: %w", err)
	}
}

// removeFile removes a Unix socket's file, unless another has taken its place.
func (l *Listener) removeFile() error {
	ours := l.file
	if ours == nil {
		return nil
	}
	l.file = nil
	if present, err := os.Lstat(l.addr.String()); err == nil && os.SameFile(present, ours) {
		return os.Remove(l.addr.String())
	}
	return nil
}
