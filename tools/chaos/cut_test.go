//go:build chaos

package chaos

import (
	"errors"
	"net"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// A cut that cut nothing would let every run pass.
func TestCutsAreSilentAndCanBeMended(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 1)
	broker := fixture.Penstock(t, harness.PenstockOptions{Binary: *binary, DataDir: scratch(t), KafkaAddr: n.addr(1, kafkaPort), Wrapper: n.enter(1)})
	ask := func() error {
		_, err := viewOf(broker)
		return err
	}
	for _, l := range []link{{1, clients, 0}, {clients, 1, kafkaPort}} {
		mend := n.cut(l)
		if failure, ok := errors.AsType[net.Error](ask()); !ok || !failure.Timeout() {
			t.Errorf("with %v cut: got %v, want a timeout", l, failure)
		}
		mend()
		fixture.Eventually(t, "an answer over the mended link", ask)
	}
	n.cut(link{clients, 1, nativePort}, link{1, clients, kafkaPort})
	fixture.Eventually(t, "an answer while other connections are cut", ask)
}
