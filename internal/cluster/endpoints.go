package cluster

import (
	"net"
	"strconv"
)

// Endpoint is the address that the clients of one listener are told.
type Endpoint struct {
	Listener string `json:"listener"`
	// Native marks the native protocol. A listener may have an endpoint for each.
	Native bool   `json:"native,omitempty"`
	Host   string `json:"host"`
	Port   int32  `json:"port"`
}

// Address returns HOST:PORT.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// KafkaEndpoint returns where b serves Kafka's protocol to the clients of a listener.
func (b *Broker) KafkaEndpoint(listener string) (Endpoint, bool) { return b.endpoint(listener, false) }

// NativeEndpoint is KafkaEndpoint for the native protocol over TCP.
func (b *Broker) NativeEndpoint(listener string) (Endpoint, bool) { return b.endpoint(listener, true) }

func (b *Broker) endpoint(listener string, native bool) (Endpoint, bool) {
	for _, e := range b.Endpoints {
		if e.Listener == listener && e.Native == native {
			return e, true
		}
	}
	return Endpoint{}, false
}
