//go:build !unix

package client

import "net"

// directWriter needs a write that never blocks, which only Unix offers.
type directWriter struct{}

func newDirectWriter(net.Conn) *directWriter { return nil }

func (*directWriter) write([]byte) int { return 0 }
