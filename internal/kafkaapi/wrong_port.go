package kafkaapi

import (
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// redirectNative tells a native client, in its own protocol, where it should
// have gone, and returns the same for the log.
func (c *connection) redirectNative() error {
	where := "which this broker does not serve over TCP (see --native-listen)"
	self := c.server.broker.Self()
	if endpoint, served := self.NativeEndpoint(c.caller.Entrance.Listener); served {
		where = "which is served at " + endpoint.Address()
	}
	cause := &errcode.Error{Code: errcode.InvalidRequest, Message: "this is the Kafka port, and the client speaks the native protocol, " + where}
	failure := native.Failure{Code: int16(cause.Code), Leader: -1, LeaderEpoch: -1, Message: cause.Message}
	c.conn.Output().AddBytes(native.AppendFailure([]byte(native.Magic), native.OpGoodbye, 0, failure))
	return cause
}
