//go:build chaos

package chaos

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// clients is the host that the test itself runs on. Brokers are hosts 1, 2 and so on.
const clients int32 = 0

const (
	kafkaPort   = 9092
	nativePort  = 9192
	adminPort   = 9292
	clusterPort = 9392
)

// networks numbers them, so that several can exist at once.
var networks atomic.Int32

// A network is a bridge in the test's namespace, with a namespace on it for each broker.
type network struct {
	t       *testing.T
	number  int32
	holders []*harness.Child // an idle process keeps each namespace while its broker is down
	cuts    int
}

func newNetwork(t *testing.T, brokers int) *network {
	t.Helper()
	requireIsolation(t)
	n := &network{t: t, number: networks.Add(1)}
	bridge := fmt.Sprint("bridge", n.number)
	n.configure(clients, "ip -batch -", "link set dev lo up", "link add name "+bridge+" up type bridge",
		"address add "+n.ip(clients)+"/24 dev "+bridge)
	for host := int32(1); host <= int32(brokers); host++ {
		cmd := harness.Command("sleep", "infinity")
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
		holder, err := harness.StartChild(cmd)
		fixture.Must(t, "make a network namespace", err)
		t.Cleanup(holder.Kill)
		n.holders = append(n.holders, holder)
		n.configure(clients, "ip -batch -",
			fmt.Sprintf("link add name port%d-%d up master %s type veth peer name eth0 netns %d", n.number, host, bridge, holder.PID()))
		n.configure(host, "ip -batch -", "link set dev lo up", "link set dev eth0 up", "address add "+n.ip(host)+"/24 dev eth0")
	}
	return n
}

func (n *network) ip(host int32) string {
	return fmt.Sprintf("10.%d.%d.%d", n.number>>8, n.number&0xff, 100+host)
}

func (n *network) addr(host int32, port int) string {
	return net.JoinHostPort(n.ip(host), strconv.Itoa(port))
}

// enter goes before a command line that is to run on host.
func (n *network) enter(host int32) []string {
	if host == clients {
		return nil
	}
	return []string{"nsenter", "--net", "--target", strconv.Itoa(n.holders[host-1].PID())}
}

func (n *network) configure(host int32, program string, lines ...string) {
	n.t.Helper()
	cmd := harness.Command(slices.Concat(n.enter(host), strings.Fields(program))...)
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	_, _, err := harness.Run(n.t.Context(), cmd)
	fixture.Must(n.t, "configure the network", err)
}

// A link is one direction between two hosts.
type link struct {
	from, to int32
	// port, if set, narrows it to the connections that from opens to that port.
	port int
}

// cut drops the links' packets as they arrive, so that no sender is told.
func (n *network) cut(links ...link) (mend func()) {
	n.t.Helper()
	n.cuts++
	table := fmt.Sprintf("ip cut%d-%d", n.number, n.cuts)
	scripts := map[int32][]string{}
	for _, l := range links {
		if scripts[l.to] == nil {
			scripts[l.to] = []string{"add table " + table, "add chain " + table + " arrivals { type filter hook input priority 0; }"}
		}
		match := "ip saddr " + n.ip(l.from)
		if l.port != 0 {
			match += fmt.Sprint(" tcp dport ", l.port)
		}
		scripts[l.to] = append(scripts[l.to], "add rule "+table+" arrivals "+match+" drop")
	}
	for host, script := range scripts {
		n.configure(host, "nft --file -", script...)
	}
	return func() {
		for host := range scripts {
			n.configure(host, "nft --file -", "delete table "+table)
		}
	}
}

func (l link) String() string {
	name := func(host int32) string {
		if host == clients {
			return "clients"
		}
		return strconv.Itoa(int(host))
	}
	if l.port != 0 {
		return fmt.Sprintf("%s→%s:%d", name(l.from), name(l.to), l.port)
	}
	return name(l.from) + "→" + name(l.to)
}
