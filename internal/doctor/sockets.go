package doctor

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket is one of this network namespace's TCP sockets, whoever owns it.
type socket struct {
	cookie        uint64 // never used again
	local         netip.Addr
	uid, inode    uint32
	receivedBytes uint64
}

// The request and the answer of sock_diag(7). Ports and addresses are in network order.
type (
	diagID struct {
		LocalPort, RemotePort [2]byte
		Local, Remote         [16]byte
		Interface             uint32
		Cookie                uint64
	}
	diagRequest struct {
		Header                          unix.NlMsghdr
		Family, Protocol, Extensions, _ uint8
		States                          uint32
		ID                              diagID
	}
	diagAnswer struct {
		Family, _, _, _     uint8
		ID                  diagID
		_, _, _, UID, Inode uint32
	}
)

const diagInfo = 2 // INET_DIAG_INFO, the attribute that holds a tcp_info

// listSockets returns the sockets on a local port that are in one of the kernel's TCP states.
func listSockets(port uint16, state int) ([]socket, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, fmt.Errorf("the kernel does not list its sockets: %w", err)
	}
	defer unix.Close(fd)
	var all []socket
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		request := diagRequest{Family: family, Protocol: unix.IPPROTO_TCP, Extensions: 1 << (diagInfo - 1), States: 1 << state}
		request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
		binary.BigEndian.PutUint16(request.ID.LocalPort[:], port)
		found, err := dump(fd, request)
		if err != nil {
			return nil, fmt.Errorf("the kernel does not list its sockets: %w", err)
		}
		all = append(all, found...)
	}
	return all, nil
}

func dump(fd int, request diagRequest) (found []socket, _ error) {
	encoded, _ := binary.Append(nil, binary.NativeEndian, request) // of a fixed size
	if err := unix.Sendto(fd, encoded, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return nil, err
	}
	for buffer := make([]byte, 64<<10); ; {
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return nil, err
		}
		for _, message := range messages {
			if kind := message.Header.Type; kind == unix.NLMSG_DONE || kind == unix.NLMSG_ERROR {
				var code int32
				if _, _ = binary.Decode(message.Data, binary.NativeEndian, &code); code < 0 {
					return nil, unix.Errno(-code)
				}
				return found, nil
			}
			s, err := parseSocket(message.Data)
			if err != nil {
				return nil, err
			}
			found = append(found, s)
		}
	}
}

func parseSocket(message []byte) (socket, error) {
	var answer diagAnswer
	n, err := binary.Decode(message, binary.NativeEndian, &answer)
	if err != nil {
		return socket{}, err
	}
	s := socket{cookie: answer.ID.Cookie, local: netip.AddrFrom16(answer.ID.Local).Unmap(), uid: answer.UID, inode: answer.Inode}
	if answer.Family == unix.AF_INET {
		s.local = netip.AddrFrom4([4]byte(answer.ID.Local[:4]))
	}
	for rest := message[n:]; len(rest) >= unix.SizeofRtAttr; {
		length, kind := int(binary.NativeEndian.Uint16(rest)), binary.NativeEndian.Uint16(rest[2:])
		if length < unix.SizeofRtAttr || length > len(rest) {
			break
		}
		// By offset, since the structure has padding that binary.Decode would not skip.
		if at := unix.SizeofRtAttr + int(unsafe.Offsetof(unix.TCPInfo{}.Bytes_received)); kind == diagInfo && at+8 <= length {
			s.receivedBytes = binary.NativeEndian.Uint64(rest[at:])
		}
		rest = rest[min((length+3)&^3, len(rest)):]
	}
	return s, nil
}
