package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/server"
)

var errElsewhere = errors.New("the connection did not arrive")

// opening is how a client of the port could begin, cut so short that the broker only waits for more.
func opening(port server.Port) string {
	switch {
	case port.TLS != nil:
		return "\x16\x03\x01" // a handshake record
	case port.Kind == server.NativePort:
		return native.Magic[:3]
	default:
		return "\x00\x00\x00" // the top of a length
	}
}

func (e *exam) checkAdvertised(ctx context.Context, o opened) {
	const check = "advertised"
	told := o.Advertised
	told.Port = cmp.Or(told.Port, int32(o.bound.Port()))
	if told.Host == "" || o.bound.Port() == 0 {
		return
	}
	setting := "advertised.listeners"
	if o.Kind != server.KafkaPort {
		setting = "--" + string(o.Kind) + "-advertise"
	}
	sent := fmt.Sprintf("%s advertises %s", describePort(o.Port), net.JoinHostPort(told.Host, strconv.Itoa(int(told.Port))))
	addresses, err := e.resolve(ctx, told.Host)
	if err != nil {
		e.fail(check, fmt.Sprintf("%s, which does not resolve: %v", sent, err), "put the name in DNS, or set "+setting+" to an address that clients can resolve")
		return
	}
	fix := "set " + setting + " to an address that leads to " + o.Address
	reached := false
	var refusal error
	for _, address := range addresses {
		target := netip.AddrPortFrom(address, uint16(told.Port))
		conn, err := (&net.Dialer{Timeout: e.patience}).DialContext(ctx, "tcp", target.String())
		if err != nil {
			refusal = fmt.Errorf("%s: %w", target, errno(err)) // a client goes on to the next address too
			continue
		}
		err = e.trace(conn, o.bound, opening(o.Port))
		_ = conn.Close()
		if errors.Is(err, errElsewhere) {
			e.fail(check, fmt.Sprintf("%s, but something other than this broker answers at %s", sent, target), fix+"; a proxy that ends TLS also looks like this")
			return
		} else if err != nil {
			e.warn(check, fmt.Sprintf("%s, which answers, but perhaps not with this broker: %v", sent, err), "try it from a client's machine: penstock cluster status")
			return
		}
		reached = true
	}
	switch {
	case !reached:
		e.fail(check, fmt.Sprintf("%s, which cannot be reached from here: %v", sent, refusal),
			fix+", and open it in the firewall; if it is forwarded only from outside, try it from a client's machine")
	case !o.bound.Addr().IsLoopback() && slices.ContainsFunc(addresses, netip.Addr.IsLoopback):
		e.warn(check, sent+", which here means loopback; other machines may be sent to themselves", "set "+setting+" to a name or address that other machines use for this one")
	default:
		e.pass(check, sent+", which leads to it")
	}
}

func (e *exam) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, e.patience)
	defer cancel()
	addresses, err := e.resolver.LookupNetIP(ctx, "ip", host)
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		return nil, errors.New(failure.Err)
	}
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}
	return addresses, err
}

// trace finds out whether conn ends at a listener of this machine. It sends one byte at a time, and
// asks the kernel for a socket of that listener whose count of received bytes keeps step. That needs no
// credentials and no answer, and works through NAT and proxies, with or without a broker behind the port.
func (e *exam) trace(conn net.Conn, listener netip.AddrPort, opening string) error {
	inStep := map[uint64]uint64{} // by cookie, how many bytes a socket has kept step for
	for sentBytes := uint64(1); sentBytes <= uint64(len(opening)); sentBytes++ {
		if _, err := conn.Write([]byte{opening[sentBytes-1]}); err != nil {
			return errElsewhere
		}
		arrived := false
		for deadline, pause := time.Now().Add(e.patience), time.Millisecond; !arrived; pause *= 2 {
			late := time.Now().After(deadline)
			sockets, err := listSockets(listener.Port(), unix.BPF_TCP_ESTABLISHED)
			if err != nil {
				return err
			}
			for _, s := range sockets {
				if overlap(s.local, listener.Addr()) && s.receivedBytes == sentBytes && inStep[s.cookie] == sentBytes-1 {
					inStep[s.cookie], arrived = sentBytes, true
				}
			}
			if !arrived && late {
				return errElsewhere
			} else if !arrived {
				time.Sleep(min(pause, time.Until(deadline)))
			}
		}
	}
	return nil
}
