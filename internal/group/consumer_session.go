package group

import (
	"log/slog"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

func fromMillis(millis int32) time.Duration { return time.Duration(millis) * time.Millisecond }

func (g *consumerGroup) sessionTimeout(mb *consumer) time.Duration {
	if mb.classic != nil {
		return fromMillis(mb.classic.sessionTimeoutMillis)
	}
	return g.m.groupSettings(g.id).SessionTimeout
}

func (g *consumerGroup) renewSession(mb *consumer) {
	g.evictAfter(&mb.session, g.sessionTimeout(mb), mb, "its session timed out")
}

// timeRevocation gives a member its rebalance timeout to let partitions go,
// counted from when it was first told to.
func (g *consumerGroup) timeRevocation(mb *consumer) {
	switch {
	case mb.progress != unrevoked:
		g.m.timers.cancel(&mb.deadline)
	case !mb.deadline.isSet():
		g.evictAfter(&mb.deadline, fromMillis(mb.rebalanceTimeoutMillis), mb, "it did not give up partitions within the rebalance timeout")
	}
}

func (g *consumerGroup) evictAfter(t *timer, timeout time.Duration, mb *consumer, reason string) {
	g.m.after(t, timeout, func() {
		g.evict([]*consumer{mb}, reason, func(error) {
			if g.members.get(mb.id) == mb {
				g.evictAfter(t, retryDelay, mb, reason)
			}
		})
	})
}

func (g *consumerGroup) leave(request *ConsumerHeartbeatRequest, done func(error)) {
	switch mb, err := g.find(request.Identity); {
	case err != nil:
		done(err)
	case request.MemberEpoch == leaveEpoch:
		g.evict([]*consumer{mb}, "it left", done)
	default:
		// Its successor starts from epoch 0, and may commit for all that it inherits.
		away := holding{epoch: staticLeaveEpoch, previousEpoch: mb.previousEpoch, assigned: new(holding).grant(mb.assigned.partitionSet, joinEpoch)}
		g.m.storeAndApply([]record{g.record(holdingKeyType, mb.id, &away)}, func(err error) {
			g.timeRevocation(mb)
			done(err)
		})
	}
}

// evict removes members, which are distinct, and frees their partitions.
func (g *consumerGroup) evict(leavers []*consumer, reason string, done func(error)) {
	if protocol, ok := g.downgradeProtocol(leavers, nil); ok && len(leavers) < g.members.size() {
		g.downgradeWithout(leavers, protocol, done)
		return
	}
	epoch := g.epoch + 1
	records := append(g.memberTombstones(leavers...), g.record(epochKeyType, "", &epochValue{epoch: epoch}))
	if len(leavers) == g.members.size() {
		records = append(records, g.record(assignmentKeyType, "", &assignmentValue{epoch, g.m.now.UnixMilli()}))
	}
	g.m.storeAndApply(records, func(err error) {
		if err != nil {
			done(err)
			return
		}
		for _, mb := range leavers {
			g.m.notify(slog.LevelInfo, "member is out of the group", "group", g.id, "member", mb.id, "reason", reason)
		}
		g.rehash(epoch, func(error) { done(nil) }) // the next heartbeat makes up for a failure
	})
}

// resume starts the timers of a group that was read from the log or converted.
func (g *consumerGroup) resume() {
	for _, mb := range g.sortedMembers() {
		g.renewSession(mb)
		g.timeRevocation(mb)
	}
}

// admitCommitter decides who may commit. A member that is behind may still
// commit for partitions that it has held since that epoch (KIP-1251).
func (g *consumerGroup) admitCommitter(request *CommitRequest, errs []error) error {
	if request.Generation < 0 && g.members.size() == 0 {
		return nil
	}
	mb, err := g.find(Identity{MemberID: request.MemberID})
	switch {
	case err != nil:
		return err
	case request.PredatesMemberEpochs && mb.classic == nil:
		return errcode.New(errcode.UnsupportedVersion, "a member that speaks the consumer protocol must commit with version 9 or later")
	case request.Generation >= mb.epoch:
		return mb.checkCurrent(request.Generation)
	}
	for i, offset := range request.Offsets {
		id, _ := g.m.topics(offset.Topic)
		if since, held := mb.grantedIn(PartitionID{id, offset.Partition}); errs[i] == nil && (!held || request.Generation < since) {
			return mb.checkCurrent(request.Generation)
		}
	}
	return nil
}

func (g *consumerGroup) admitFetcher(who *MemberAtEpoch) error {
	mb, err := g.find(Identity{MemberID: who.MemberID})
	if err != nil {
		return err
	}
	return mb.checkCurrent(who.Epoch)
}

func (mb *consumer) checkCurrent(epoch int32) error {
	switch {
	case epoch == mb.epoch:
		return nil
	case mb.classic != nil:
		return errcode.New(errcode.IllegalGeneration, "the member is in generation %d, not %d", mb.epoch, epoch)
	}
	return errcode.New(errcode.StaleMemberEpoch, "the member is in epoch %d, not %d", mb.epoch, epoch)
}
