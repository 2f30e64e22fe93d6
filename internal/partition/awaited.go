package partition

import "github.com/penstock-broker/penstock/internal/probe"

// Awaited tells the profiler what keeps a batch from being Acknowledged: SyncWait,
// ReplicaWait, or Queue if nothing does.
func (p *Partition) Awaited(a *Appended, all bool) probe.Stage {
	if done, err := p.Durable(a); !done && err == nil {
		return probe.SyncWait
	}
	if done, err := p.Acknowledged(a, all); !done && err == nil {
		return probe.ReplicaWait
	}
	return probe.Queue
}
