// Package kafka decodes Kafka's Produce and Fetch requests and encodes their
// responses without allocating. It does no I/O.
//
// The wire nests partitions inside topics. Here they form one flat list, in wire
// order, and each names its topic. Decoded byte slices alias the input. In a
// response nothing has a default: where the protocol wants -1, the caller sets it.
package kafka

// RequestHeader is the start of every request.
type RequestHeader struct {
	APIKey        int16
	APIVersion    int16
	CorrelationID int32
	// ClientID is nil if the client sent null.
	ClientID []byte
}

// Decode reads the header from a frame, which excludes its length prefix, and
// returns what follows. If the request's version is a flexible one, the caller
// passes that through SkipTaggedFields to reach the body.
func (h *RequestHeader) Decode(frame []byte) (rest []byte, err error) {
	d := decoder{rest: frame}
	h.APIKey = d.int16()
	h.APIVersion = d.int16()
	h.CorrelationID = d.int32()
	h.ClientID = d.nullableString() // never in the compact form
	return d.rest, d.errorIn("request header")
}

// SkipTaggedFields returns what follows the tagged fields that b starts with.
func SkipTaggedFields(b []byte) (rest []byte, err error) {
	d := decoder{rest: b, flexible: true}
	d.skipTags()
	return d.rest, d.errorIn("tagged fields")
}
