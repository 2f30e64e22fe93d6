package broker

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/group"
)

// autoCreateWait keeps a stalled disk from holding up metadata. The creation goes on.
const autoCreateWait = 2 * time.Second

// Self returns this broker and the addresses that it tells clients.
func (b *Broker) Self() cluster.Broker { return b.self }

// autoCreate makes the missing ones of the topics that a client asked about, if
// the settings allow that. A failure shows as an unknown topic.
func (b *Broker) autoCreate(ctx context.Context, names []string) {
	if len(names) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, autoCreateWait)
	defer cancel()
	b.Cluster.AutoCreate(ctx, names...)
	if b.Settings.AutoCreateTopics && slices.Contains(names, group.OffsetsTopic) {
		// Looking for any coordinator creates the topic with its proper settings.
		_, _ = b.GroupCoordinator(ctx, "")
	}
}

// Registered returns a broker as the newest metadata has it, or nil.
func (b *Broker) Registered(id int32) *cluster.Broker { return b.newest.Load().Broker(id) }
