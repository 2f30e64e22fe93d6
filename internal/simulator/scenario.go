package simulator

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
)

// promise is what a run expects of the cluster, and so which faults it may inject.
//
// A replica is damaged from a fault until it is next in the ISR or no longer a
// replica. The budget is min.insync.replicas - 1 damaged replicas of a partition at one time.
type promise int

const (
	// keptWithinBudget loses nothing committed. Unclean stops, failed logs and wiped disks all damage.
	keptWithinBudget promise = iota
	// keptThroughCrashes is the same with flush.messages=1, where only wiped disks damage.
	keptThroughCrashes
	// convergent has no budget, and holds unclean elections. Records may be lost, but the replicas must end up alike.
	convergent
)

func (p promise) String() string {
	return [...]string{"faults within the budget", "flush.messages=1", "unlimited faults"}[p]
}

// scenario is what a seed draws before the run. Runs that each stress a few things find more than runs that are all alike.
type scenario struct {
	promise             promise
	brokers, partitions int
	factor, minInSync   int // the least that the run ever sets
	uncleanElection     bool

	writeGap, faultGap, syncTime time.Duration // the longest of each
	fetchRecords                 int
	faultWeights                 [faultKinds]int
}

func newScenario(rng *rand.Rand) scenario {
	s := scenario{
		promise: pick(rng, keptWithinBudget, keptWithinBudget, keptThroughCrashes, keptThroughCrashes, convergent),
		brokers: pick(rng, 3, 3, 4, 5), partitions: pick(rng, 1, 2, 3),
		writeGap: time.Duration(pick(rng, 100, 300, 1500)) * time.Millisecond,
		faultGap: time.Duration(pick(rng, 800, 2000, 5000)) * time.Millisecond,
		syncTime: time.Duration(pick(rng, 5, 50, 500)) * time.Millisecond, fetchRecords: pick(rng, 3, 10, 1000),
	}
	s.minInSync = pick(rng, 1, 2, 2, 2, 3)
	s.factor = min(s.brokers, s.minInSync+pick(rng, 0, 1, 1, 2))
	s.uncleanElection = s.promise == convergent && rng.IntN(2) == 0
	for i := range s.faultWeights {
		s.faultWeights[i] = pick(rng, 0, 1, 1, 4)
	}
	return s
}

func (s *scenario) flushes() bool { return s.promise == keptThroughCrashes }

func (s *scenario) brokerSettings() (*config.Broker, error) {
	return config.ParseForCluster(map[string]string{
		"broker.session.timeout.ms":               fmt.Sprint(sessionTimeout.Milliseconds()),
		"broker.heartbeat.interval.ms":            fmt.Sprint(heartbeatInterval.Milliseconds()),
		"leader.imbalance.check.interval.seconds": "7",
		"min.insync.replicas":                     strconv.Itoa(s.minInSync),
		"unclean.leader.election.enable":          strconv.FormatBool(s.uncleanElection),
	}, s.brokers)
}
