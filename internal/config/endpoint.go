package config

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Address is a host and port. As a place to listen, an empty host is every interface and port 0 is any.
type Address struct {
	Host string
	Port int32
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

// Everywhere reports whether the host stands for every interface.
func (a Address) Everywhere() bool { return a.Host == "" || net.ParseIP(a.Host).IsUnspecified() }

// OnLoopback reports whether the host can only mean this machine. It looks up no name.
func (a Address) OnLoopback() bool {
	return strings.EqualFold(a.Host, "localhost") || net.ParseIP(a.Host).IsLoopback()
}

// Dialable reports whether others could connect to the address.
func (a Address) Dialable() bool { return !a.Everywhere() && a.Port != 0 }

var (
	hostSyntax = regexp.MustCompile(`^[0-9A-Za-z%._:-]*$`)
	nameSyntax = regexp.MustCompile(`^[0-9A-Za-z_-]+$`)
)

// ParseAddress reads HOST:PORT.
func ParseAddress(text string) (_ Address, ok bool) {
	host, portText, err := net.SplitHostPort(text)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || !hostSyntax.MatchString(host) {
		return Address{}, false
	}
	return Address{host, int32(port)}, true
}

// Endpoint is an address of a named listener.
type Endpoint struct {
	Listener string // in upper case
	Address
}

func (e Endpoint) String() string { return e.Listener + "://" + e.Address.String() }

// CutListener splits [NAME://]REST. It returns the name in upper case, or none.
func CutListener(text string) (name, rest string) {
	if name, rest, found := strings.Cut(text, "://"); found && nameSyntax.MatchString(name) {
		return strings.ToUpper(name), rest
	}
	return "", text
}

// ParseEndpoints reads the value of listeners or advertised.listeners. With an error, it returns those before the fault.
func ParseEndpoints(list string) (all []Endpoint, _ error) {
	for _, entry := range Items(list) {
		name, rest := CutListener(entry)
		address, ok := ParseAddress(rest)
		if name == "" || !ok {
			return all, fmt.Errorf("%.100q is not NAME://HOST:PORT, such as PLAINTEXT://:9092", entry)
		}
		all = append(all, Endpoint{name, address})
	}
	return all, nil
}

// Find returns the first endpoint of a listener.
func Find(endpoints []Endpoint, listener string) (_ Endpoint, found bool) {
	for _, e := range endpoints {
		if e.Listener == listener {
			return e, true
		}
	}
	return Endpoint{}, false
}

// Items splits a list as Kafka does, and drops empty items.
func Items(list string) []string {
	return slices.DeleteFunc(items(normalizeList(list)), func(item string) bool { return item == "" })
}

func checkListeners(list string) error {
	all, err := ParseEndpoints(list)
	for i, e := range all {
		if _, repeated := Find(all[:i], e.Listener); repeated {
			return fmt.Errorf("%s is there twice; give each listener its own name", e.Listener)
		}
	}
	if err == nil && len(all) == 0 {
		return errors.New("it is empty")
	}
	return err
}

func checkAdvertised(list string) error {
	all, _ := ParseEndpoints(list) // checkListeners speaks of that
	for _, e := range all {
		if e.Host != "" && e.Everywhere() || e.Port == 0 {
			return fmt.Errorf("%s is not an address that clients can reach", e)
		}
	}
	return checkListeners(list)
}
