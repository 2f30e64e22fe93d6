package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/server"
)

const listenerCheck = "listener"

// opened is a port that is listened on, by the running broker or in its stead.
type opened struct {
	server.Port
	bound netip.AddrPort
	ours  *net.TCPListener // nil for the broker's
}

func describePort(p server.Port) string {
	kind := strings.Replace(string(p.Kind), "kafka", "Kafka", 1)
	if p.Listener == "" {
		return "the " + kind + " port"
	}
	return "the " + kind + " listener " + p.Listener
}

// checkPorts holds all the ports together, as the broker does. It never accepts a connection.
func (e *exam) checkPorts(ctx context.Context) {
	var all []opened
	for _, port := range e.plan.Ports {
		if port.Network == "unix" {
			e.checkUnixSocket(port)
		} else if o, isOpen := e.open(ctx, port, all); isOpen {
			all = append(all, o)
		}
	}
	for _, o := range all {
		e.checkExposure(o)
	}
	for _, o := range all {
		e.checkAdvertised(ctx, o)
	}
	for _, o := range all {
		if o.ours != nil {
			_ = o.ours.Close()
		}
	}
}

func (e *exam) open(ctx context.Context, port server.Port, earlier []opened) (_ opened, isOpen bool) {
	name := describePort(port)
	address, err := e.resolveListen(ctx, port.Address)
	if err != nil {
		e.fail(listenerCheck, fmt.Sprintf("%s cannot bind %s: %v", name, port.Address, err), "listen on one of this machine's addresses, or leave the host out for all of them")
		return opened{}, false
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // as the broker's
	listener, err := config.Listen(ctx, "tcp", address.String())
	if tcp, isBound := listener.(*net.TCPListener); isBound {
		if e.broker != nil && address.Port() != 0 {
			e.warn(listenerCheck, fmt.Sprintf("%s can bind %s, but the running broker does not listen there", name, port.Address), "restart the broker to apply these settings")
		} else {
			e.pass(listenerCheck, fmt.Sprintf("%s can bind %s", name, port.Address))
		}
		return opened{port, address, tcp}, true
	}
	message := fmt.Sprintf("%s cannot bind %s: %v", name, port.Address, errno(err))
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return opened{Port: port, bound: address}, e.checkHolder(port, address, earlier)
	case errors.Is(err, fs.ErrPermission):
		e.fail(listenerCheck, message, "choose a port from 1024 up, or give the broker CAP_NET_BIND_SERVICE")
	default:
		e.fail(listenerCheck, message, "listen on an address that 'ip address' shows, or leave the host out for all; an outside address belongs in advertised.listeners")
	}
	return opened{}, false
}

// resolveListen prefers IPv4, as the broker does.
func (e *exam) resolveListen(ctx context.Context, address string) (netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	addresses := []netip.Addr{netip.IPv4Unspecified()}
	if host != "" {
		if addresses, err = e.resolve(ctx, host); err != nil {
			return netip.AddrPort{}, err
		}
	}
	first := addresses[max(0, slices.IndexFunc(addresses, netip.Addr.Is4))]
	return netip.ParseAddrPort(net.JoinHostPort(first.String(), portText))
}

func overlap(a, b netip.Addr) bool {
	return a.WithZone("") == b.WithZone("") || a.IsUnspecified() || b.IsUnspecified()
}

// checkHolder explains an address that is in use, and reports whether this broker has it.
func (e *exam) checkHolder(port server.Port, address netip.AddrPort, earlier []opened) bool {
	name := describePort(port)
	for _, o := range earlier {
		if o.bound.Port() == address.Port() && overlap(o.bound.Addr(), address.Addr()) {
			e.fail(listenerCheck, fmt.Sprintf("%s and %s both want port %d", describePort(o.Port), name, address.Port()), "give each a port of its own")
			return false
		}
	}
	listening, err := listSockets(address.Port(), unix.BPF_TCP_LISTEN)
	if err != nil && e.broker != nil {
		e.warn(listenerCheck, fmt.Sprintf("%s, for %s, is in use, perhaps by the running broker: %v", port.Address, name, err), "see who has it with: ss -ltnp")
		return false
	}
	holder := "another program"
	if i := slices.IndexFunc(listening, func(s socket) bool { return overlap(s.local, address.Addr()) }); i >= 0 {
		s := listening[i]
		if e.broker != nil && e.broker.holds(s) {
			if s.local == address.Addr().WithZone("") || s.local.IsUnspecified() && address.Addr().IsUnspecified() {
				e.pass(listenerCheck, fmt.Sprintf("the running broker has %s on %s", name, port.Address))
				return true
			}
			e.warn(listenerCheck, fmt.Sprintf("%s is to be on %s, but the running broker listens on %s", name, port.Address, netip.AddrPortFrom(s.local, address.Port())),
				"restart the broker to apply these settings")
			return false
		}
		if p := findProcess(func(p *process) bool { return p.holds(s) }); p != nil {
			holder = describeProcess(p.PID)
		} else {
			holder = "a program of the user " + userName(int(s.uid))
		}
	}
	e.fail(listenerCheck, fmt.Sprintf("%s cannot bind %s, which %s has", name, port.Address, holder), "stop that program, or choose another port")
	return false
}

// checkUnixSocket neither connects nor binds, which would make a file or remove a stale one.
func (e *exam) checkUnixSocket(port server.Port) {
	path := port.Address
	name := fmt.Sprintf("%s at unix:%s", describePort(port), path)
	if limit := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		e.fail(listenerCheck, fmt.Sprintf("%s has a path of over %d bytes", name, limit), "choose a shorter one, such as /run/penstock/native")
		return
	}
	dir, abstract := filepath.Dir(path), strings.HasPrefix(path, "@")
	info, statErr := os.Lstat(path)
	s, isServed := unixListener(path)
	switch isServed = isServed && (abstract || statErr == nil); {
	case isServed && e.broker != nil && e.broker.holds(s):
		e.pass(listenerCheck, "the running broker has "+name)
	case isServed:
		holder := "another user's program"
		if p := findProcess(func(p *process) bool { return p.holds(s) }); p != nil {
			holder = describeProcess(p.PID)
		}
		e.fail(listenerCheck, fmt.Sprintf("%s is taken by %s", name, holder), "stop that program, or choose another path")
	case !abstract && statErr == nil && info.Mode().Type() != fs.ModeSocket:
		e.fail(listenerCheck, name+" is taken by a file that is not a socket", "move that file, or choose another path")
	case !abstract && unix.Access(dir, unix.W_OK|unix.X_OK) != nil && (e.service == nil || !e.service.makes(dir)):
		e.fail(listenerCheck, fmt.Sprintf("%s needs %s to exist and be writable", name, dir), "create that directory, and give it to the broker's user")
	default:
		e.pass(listenerCheck, name+" can be made")
	}
}

// unixListener asks the kernel for the socket that listens under a name, so that no other program gets a connection.
func unixListener(path string) (_ socket, isServed bool) {
	const accepting = 1 << 16 // __SO_ACCEPTCON
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return socket{}, false
	}
	table, err := proc.NetUNIX()
	if err != nil {
		return socket{}, false
	}
	absolute, _ := filepath.Abs(path)
	for _, row := range table.Rows {
		if row.Flags&accepting != 0 && (row.Path == path || row.Path == absolute) {
			return socket{inode: uint32(row.Inode)}, true
		}
	}
	return socket{}, false
}

func (e *exam) checkExposure(o opened) {
	const check = "exposure"
	switch where := fmt.Sprintf("%s is open to the network on %s", describePort(o.Port), o.Address); {
	case o.bound.Addr().IsLoopback():
	case o.Kind == server.ClusterPort && o.TLS == nil:
		e.warn(check, where+", and whoever reaches it can act as a broker", "set --cluster-cert, --cluster-key and --cluster-ca; or let only trusted machines reach it")
	case o.Security == nil:
	case !o.Security.Authenticates():
		e.warn(check, where+", and asks no client who it is", "make it SASL_SSL, or SSL with ssl.client.auth=required; or let only trusted machines reach it")
	case o.TLS == nil:
		e.warn(check, where+" without TLS, so others on the way can read and alter what is sent", "make it SASL_SSL")
	}
}
