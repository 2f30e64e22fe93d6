package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-broker/penstock/internal/cli/remote"
)

// The rates are set for the whole cluster, not for each broker as Kafka's tool sets them.
// So they can be removed while a broker is down, and show a later run that a throttle was left.
const (
	leaderRateSetting   = "leader.replication.throttled.rate"
	followerRateSetting = "follower.replication.throttled.rate"
	leaderListSetting   = "leader.replication.throttled.replicas"
	followerListSetting = "follower.replication.throttled.replicas"
)

// rate is bytes a second, as a flag. Zero means that none was given.
type rate int64

const (
	unlimited rate = math.MaxInt64
	// leastRate keeps a forgotten unit from stalling the moves.
	leastRate rate = 1 << 10
)

func (r *rate) Set(text string) error {
	if text == "unlimited" {
		*r = unlimited
		return nil
	}
	bytes, ok := parseBytes(strings.TrimSuffix(text, "/s"))
	if !ok {
		return errors.New("give bytes a second, such as 50MiB or 200MB, or unlimited")
	}
	if bytes < float64(leastRate) || bytes >= float64(unlimited) {
		return errors.New("give at least 1KiB a second and less than 2^63 bytes, or unlimited")
	}
	*r = rate(bytes)
	return nil
}

func (r *rate) String() string {
	if *r == 0 {
		return ""
	}
	return byteCount(int64(*r)) + "/s"
}

func (r *rate) Type() string { return "rate" }

// rateInForce returns the rate that an earlier run has left, if any.
func (o *operation) rateInForce(ctx context.Context) (limit rate, set bool, err error) {
	var settings remote.Values
	err = o.insist(ctx, func(ctx context.Context) (err error) {
		settings, err = o.operator.ClusterSettings(ctx, followerRateSetting)
		return err
	})
	bytes, parseErr := strconv.ParseInt(settings[followerRateSetting], 10, 64)
	return rate(bytes), parseErr == nil, err
}

// throttle limits the copying for moves. With no limit given, one that an earlier run has left stays.
func (o *operation) throttle(ctx context.Context, moves moveSet, limit rate) error {
	if limit == unlimited {
		return o.unthrottle(ctx)
	}
	if limit == 0 {
		left, set, err := o.rateInForce(ctx)
		if err != nil || !set {
			return err
		}
		limit = left
		notify(o.cmd, "keeping the limit of %s/s that is in force; --rate changes it", byteCount(int64(limit)))
	}
	// The rate goes first and is removed last, so that an interrupted run leaves no lists that the next would overlook.
	if err := o.setRates(ctx, strconv.FormatInt(int64(limit), 10)); err != nil {
		return err
	}
	return o.alterTopics(ctx, throttleLists(moves))
}

func (o *operation) setRates(ctx context.Context, value string) error {
	return o.insist(ctx, func(ctx context.Context) error {
		return o.operator.AlterCluster(ctx, remote.Values{leaderRateSetting: value, followerRateSetting: value})
	})
}

func (o *operation) alterTopics(ctx context.Context, changes map[string]remote.Values) error {
	return o.insist(ctx, func(ctx context.Context) error { return o.operator.AlterTopics(ctx, changes) })
}

// throttleLists names, for each topic, the replicas that may have to send and those that receive.
func throttleLists(moves moveSet) map[string]remote.Values {
	senders, receivers := make(map[string][]string), make(map[string][]string)
	for _, p := range moves.sorted() {
		fresh := moves[p].Fresh()
		if len(fresh) == 0 {
			continue
		}
		for _, id := range moves[p].From {
			senders[p.Topic] = append(senders[p.Topic], fmt.Sprintf("%d:%d", p.Index, id))
		}
		for _, id := range fresh {
			receivers[p.Topic] = append(receivers[p.Topic], fmt.Sprintf("%d:%d", p.Index, id))
		}
	}
	lists := make(map[string]remote.Values)
	for topic := range receivers {
		lists[topic] = remote.Values{leaderListSetting: replicaList(senders[topic]), followerListSetting: replicaList(receivers[topic])}
	}
	return lists
}

// replicaList stands for all of a topic's replicas if the pairs do not fit in a setting.
func replicaList(pairs []string) string {
	if list := strings.Join(pairs, ","); len(list) <= math.MaxInt16 {
		return list
	}
	return "*"
}

// unthrottle removes what throttle has set, in this run or an earlier one.
func (o *operation) unthrottle(ctx context.Context) error {
	if _, set, err := o.rateInForce(ctx); err != nil || !set {
		return err
	}
	lists, err := o.topicSettings(ctx, leaderListSetting, followerListSetting)
	if err != nil {
		return err
	}
	removals := make(map[string]remote.Values)
	for topic, set := range lists {
		if len(set) > 0 {
			removals[topic] = remote.Values{leaderListSetting: "", followerListSetting: ""}
		}
	}
	if err := o.alterTopics(ctx, removals); err != nil {
		return err
	}
	return o.setRates(ctx, "")
}

// unthrottleUnlessMoving leaves the throttle to the moves of topics that the command was not about.
func (o *operation) unthrottleUnlessMoving(ctx context.Context, ended moveSet) error {
	if slices.ContainsFunc(moveSet(o.layout.Moving).sorted(), func(p remote.Partition) bool { return ended[p].To == nil }) {
		return nil
	}
	return o.unthrottle(ctx)
}
