package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/bench/drive"
	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
	"github.com/penstock-broker/penstock/internal/harness"
)

const (
	hogsPerCPU = 16
	// crowdDurations makes a crowded run 12 s by default, which is longer than a broker's session.
	crowdDurations = 8
)

var (
	longestGap    = report.Metric{Name: "longest gap between acknowledgements", Unit: "ms"}
	leaderChanges = report.Metric{Name: "new leaders of partitions or of the quorum", Unit: "elections"}
)

// failoverSection does harm to a cluster in which every broker leads one partition and follows the others.
func failoverSection() section {
	always := func(metric report.Metric, limit float64) report.Target {
		return report.Target{Metric: metric, Contender: penstockName, Bound: report.AtMost, Limit: limit, EveryRun: true}
	}
	kill := func(p *harness.Process) error { p.Kill(); return nil }
	stop := (*harness.Process).Stop
	return section{name: "failover", entrants: []entrant{penstockEntrant(clusterSize)}, scenarios: []scenario{
		loseBroker("kill-leader", "`kill -9` of a leader", false, kill).with(always(longestGap, 3000)),
		loseBroker("kill-controller", "`kill -9` of a leader that is the controller", true, kill).with(always(longestGap, 3000)),
		loseBroker("stop-leader", "SIGTERM to a leader", false, stop).with(always(longestGap, 250)),
		loseBroker("stop-controller", "SIGTERM to a leader that is the controller", true, stop).with(always(longestGap, 250)),
		crowd("crowded", fmt.Sprintf("%d busy loops on each CPU", hogsPerCPU)).with(always(leaderChanges, 0)),
	}}
}

// A failoverRun is a trial with its topic made.
type failoverRun struct {
	*trial
	*broker
	before leadership
}

func (r failoverRun) longestGap(ctx context.Context, fault func() error) (float64, error) {
	gap, err := drive.LongestGap(ctx, r.nodes.KafkaAddrs(), drive.Shape{Topic: r.topic, Partitions: clusterSize}, fault)
	return gap.Seconds() * 1e3, err
}

// onCluster leaves the brokers running between runs, since no other contender needs the CPU.
func onCluster(run func(context.Context, failoverRun) (report.Sample, error)) func(context.Context, *trial) (report.Sample, error) {
	return func(ctx context.Context, t *trial) (report.Sample, error) {
		ctx, cancel := context.WithTimeout(ctx, clientTimeout+crowdDurations*t.duration)
		defer cancel()
		b, _ := t.contender.(*broker)
		w := load.New(t.topic, replicatedOnAll(load.Plain(clusterSize)))
		_, err := b.stageProduce(ctx, w, true)
		if err != nil {
			return nil, err
		}
		r := failoverRun{trial: t, broker: b}
		if r.before, err = r.leadership(ctx); err != nil {
			return nil, err
		}
		if len(r.before.leaders) != clusterSize {
			return nil, fmt.Errorf("only the brokers %v lead a partition", r.before.leaders)
		}
		sample, err := run(ctx, r)
		if err != nil {
			return nil, err
		}
		return sample, w.Delete(ctx)
	}
}

func loseBroker(name, workload string, controller bool, end func(*harness.Process) error) scenario {
	run := func(ctx context.Context, r failoverRun) (report.Sample, error) {
		victim := r.nodes.Node(r.before.controller)
		if !controller {
			victim = r.nodes.Node(r.before.controller%clusterSize + 1)
		}
		gap, err := r.longestGap(ctx, func() error { return end(victim) })
		if err != nil {
			return nil, err
		}
		return report.Sample{longestGap: gap}, r.nodes.Revive(ctx)
	}
	return scenario{name: name, workload: workload, metrics: []report.Metric{longestGap}, cold: true, run: onCluster(run)}
}

func crowd(name, workload string) scenario {
	run := func(ctx context.Context, r failoverRun) (report.Sample, error) {
		gap, err := r.longestGap(ctx, func() error { return hog(ctx, r.pin, crowdDurations*r.duration) })
		if err != nil {
			return nil, err
		}
		after, err := r.leadership(ctx)
		return report.Sample{leaderChanges: float64(after.epochs - r.before.epochs), longestGap: gap}, err
	}
	return scenario{name: name, workload: workload, metrics: []report.Metric{leaderChanges, longestGap}, cold: true, run: onCluster(run)}
}

// hog crowds the servers' CPU, and the load's, which a child inherits.
func hog(ctx context.Context, pin []string, duration time.Duration) error {
	spin := []string{"sh", "-c", "while :; do :; done"}
	for range hogsPerCPU {
		for _, argv := range [][]string{spin, slices.Concat(pin, spin)} {
			child, err := harness.StartChild(harness.Command(argv...))
			if err != nil {
				return err
			}
			defer child.Kill()
		}
	}
	return sleep(ctx, duration)
}

type leadership struct {
	controller int32
	epochs     int32 // the quorum's term and the topic's leader epochs, added up: each election raises it
	leaders    map[int32]bool
}

func (r failoverRun) leadership(ctx context.Context) (leadership, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.nodes.KafkaAddrs()...))
	if err != nil {
		return leadership{}, err
	}
	defer client.Close()
	quorum, quorumErr := (&kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
		Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}},
	}}}).RequestWith(ctx, client)
	metadata, metadataErr := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &r.topic}}}).RequestWith(ctx, client)
	if err := errors.Join(quorumErr, metadataErr); err != nil {
		return leadership{}, err
	}
	if len(quorum.Topics) != 1 || len(quorum.Topics[0].Partitions) != 1 || len(metadata.Topics) != 1 {
		return leadership{}, fmt.Errorf("no description of the quorum or of the topic: %+v, %+v", quorum, metadata)
	}
	voters := quorum.Topics[0].Partitions[0]
	l := leadership{controller: voters.LeaderID, epochs: voters.LeaderEpoch, leaders: map[int32]bool{}}
	for _, p := range metadata.Topics[0].Partitions {
		l.epochs, l.leaders[p.Leader] = l.epochs+p.LeaderEpoch, true
	}
	if r.nodes.Node(l.controller) == nil {
		return l, errors.New("the quorum has no leader")
	}
	return l, errors.Join(kerr.ErrorForCode(voters.ErrorCode), kerr.ErrorForCode(metadata.Topics[0].ErrorCode))
}
