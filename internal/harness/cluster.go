package harness

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Cluster is brokers that were started together, in the order of their ids, from 1.
type Cluster []*Process

// Node returns the broker with that id, or nil.
func (c Cluster) Node(id int32) *Process {
	if id < 1 || int(id) > len(c) {
		return nil
	}
	return c[id-1]
}

// KafkaAddrs returns the address of each broker's Kafka listener.
func (c Cluster) KafkaAddrs() []string {
	return c.addrs(func(p *Process) string { return p.KafkaAddr })
}

// NativeAddrs returns the address of each broker's native listener.
func (c Cluster) NativeAddrs() []string {
	return c.addrs(func(p *Process) string { return p.NativeAddr })
}

func (c Cluster) addrs(of func(*Process) string) []string {
	addrs := make([]string, len(c))
	for i, p := range c {
		addrs[i] = of(p)
	}
	return addrs
}

// Kill is kill -9 for every broker at once. It returns when all are gone.
func (c Cluster) Kill() {
	var all errgroup.Group
	for _, p := range c {
		if p.child != nil {
			all.Go(func() error { p.Kill(); return nil })
		}
	}
	_ = all.Wait() // none fails
}

// Restart kills the brokers that still run and starts all side by side, since
// none answers without a quorum. It returns once each lists them all. If one
// does not start, all are killed.
func (c Cluster) Restart(ctx context.Context) error {
	c.Kill()
	return c.Revive(ctx)
}

// Revive is Restart for only the brokers that do not run.
func (c Cluster) Revive(ctx context.Context) error {
	starts, ctx := errgroup.WithContext(ctx)
	for _, p := range c {
		starts.Go(func() error {
			if p.child == nil || !p.Running() {
				if err := p.Relaunch(); err != nil {
					return err
				}
			}
			return p.await(ctx, len(c))
		})
	}
	err := starts.Wait()
	if err != nil {
		c.Kill()
	}
	return err
}

func start(ctx context.Context, c Cluster) (Cluster, error) {
	if err := c.Restart(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func lone(c Cluster, err error) (*Process, error) { return c.Node(1), err }

// voterList is the form that --peers and controller.quorum.voters share.
func voterList(addrs []string) string {
	voters := make([]string, len(addrs))
	for i, addr := range addrs {
		voters[i] = fmt.Sprintf("%d@%s", i+1, addr)
	}
	return strings.Join(voters, ",")
}

// nodeDir leaves an unset directory unset, for the start to refuse.
func nodeDir(parent string, index int) string {
	if parent == "" {
		return ""
	}
	return filepath.Join(parent, fmt.Sprint("broker-", index+1))
}

// cloneSettings never returns nil, so that a caller may add to one node's settings.
func cloneSettings(settings map[string]string) map[string]string {
	clone := map[string]string{}
	maps.Copy(clone, settings)
	return clone
}
