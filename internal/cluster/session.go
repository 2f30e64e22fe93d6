package cluster

import "context"

// Epoch returns the epoch of this broker's registration.
func (c *Cluster) Epoch() int64 { return c.Image().Broker(c.machine.selfID).Epoch }

// Activate says that the logs are open. A lone broker is active from the start.
func (c *Cluster) Activate(context.Context) error { return nil }

// HandOver moves leadership to other brokers. A lone broker has none.
func (c *Cluster) HandOver(context.Context) error { return nil }

// MarkClean records that every log has been synced. No election asks that of a lone broker.
func (c *Cluster) MarkClean() error { return nil }

// ChangeISR proposes changes of in-sync sets. Those of a lone broker have only itself.
func (c *Cluster) ChangeISR(context.Context, []ISRChange) error { return nil }

// ControllerID returns the broker that decides changes.
func (c *Cluster) ControllerID() int32 { return c.machine.selfID }
