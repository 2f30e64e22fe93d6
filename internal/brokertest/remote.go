package brokertest

import (
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
)

// Remote is for talking to a broker that runs in a process of its own.
func Remote(t testing.TB, process *harness.Process) *Broker {
	return &Broker{KafkaAddr: process.KafkaAddr, NativeAddr: process.NativeAddr, AdminAddr: process.AdminAddr, t: t}
}
