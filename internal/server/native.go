package server

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/config"
)

const unixPrefix = "unix:"

// addNative gives a listener without a name that of the Kafka port, so that it is never a way round that port's security.
func (l *Layout) addNative(o *Options) error {
	common, isCommon := l.commonListener()
	for _, entry := range config.Items(strings.Join(o.NativeListen, ",")) {
		name, address := config.CutListener(entry)
		network := "tcp"
		if path, isUnix := strings.CutPrefix(address, unixPrefix); isUnix && path != "" {
			network, address = "unix", path
		} else if _, ok := config.ParseAddress(address); !ok {
			return fmt.Errorf("--native-listen %.100q is not [NAME://]HOST:PORT or [NAME://]unix:PATH", entry)
		}
		if name == "" && !isCommon {
			if !o.NativeIsDefault {
				return fmt.Errorf("--native-listen %s must say whose security it has, since the Kafka listeners differ; name it, as in %s://%[1]s", entry, common)
			}
			l.notice("there is no native port, since the Kafka listeners differ in security; to open one, name it, as in --native-listen=%s://%s", common, entry)
			continue
		}
		port, err := l.clientPort(NativePort, cmp.Or(name, common), network, address)
		if err != nil {
			return err
		}
		l.Ports = append(l.Ports, port)
	}
	return l.advertiseNative(o.NativeAdvertise)
}

// advertiseNative finds where each name's native clients are told to connect: the option
// if it says, or else the first TCP listener of that name, or else nowhere.
func (l *Layout) advertiseNative(option string) (err error) {
	told, err := l.parseNativeAdvertise(option)
	if err != nil {
		return err
	}
	done := map[string]bool{}
	for i := range l.Ports {
		p := &l.Ports[i]
		address, isTold := told[p.Listener]
		if p.Kind != NativePort || done[p.Listener] || !isTold && p.Network != "tcp" {
			continue
		}
		if !isTold {
			address, _ = config.ParseAddress(p.Address)
		}
		kafka := l.Ports[max(0, slices.IndexFunc(l.Of(KafkaPort), func(k Port) bool { return k.Listener == p.Listener }))]
		if !isTold && sharesHost(address, kafka) {
			address.Host = kafka.Advertised.Host
		}
		if p.Advertised, err = named(address); err != nil {
			return err
		}
		done[p.Listener] = true
	}
	return nil
}

// sharesHost reports whether a native address goes by the host that its Kafka port advertises, which is the one that a
// certificate names. A name for loopback and one for the network never stand for each other.
func sharesHost(native config.Address, kafka Port) bool {
	bound, _ := config.ParseAddress(kafka.Address)
	return (native.Everywhere() || native.Host == bound.Host) && native.OnLoopback() == kafka.Advertised.OnLoopback()
}

func (l *Layout) parseNativeAdvertise(option string) (map[string]config.Address, error) {
	var names []string
	for _, p := range l.Of(NativePort) {
		if !slices.Contains(names, p.Listener) {
			names = append(names, p.Listener)
		}
	}
	told := map[string]config.Address{}
	for _, entry := range config.Items(option) {
		name, rest := config.CutListener(entry)
		if name == "" && len(names) == 1 {
			name = names[0]
		}
		address, ok := config.ParseAddress(rest)
		switch _, repeated := told[name]; {
		case !ok || !address.Dialable():
			return nil, fmt.Errorf("--native-advertise %.100q is not a [NAME://]HOST:PORT that clients can reach", entry)
		case name == "" && len(names) > 1:
			return nil, fmt.Errorf("--native-advertise %s could be for %s; name it, as in %s://%[1]s", entry, strings.Join(names, " or "), names[0])
		case !slices.Contains(names, name):
			return nil, fmt.Errorf("--native-advertise %s has no native listener to lead to; give --native-listen the same name", entry)
		case repeated:
			return nil, fmt.Errorf("--native-advertise has two addresses for %s", name)
		}
		told[name] = address
	}
	return told, nil
}
