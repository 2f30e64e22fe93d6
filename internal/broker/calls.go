package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/peer"
	"github.com/penstock-broker/penstock/internal/txn"
)

// callTimeout is above what the other broker waits for a commit, and below a client's request timeout.
const callTimeout = 15 * time.Second

func (b *Broker) serveCalls() {
	peer.Handle(b.Peers, addPartitionsMethod, b.serveAddPartitions)
	peer.Handle(b.Peers, writeMarkersMethod, b.serveWriteMarkers)
	peer.Handle(b.Peers, highWatermarksMethod, b.serveHighWatermarks)
}

// outcomes is a list of errors and nils on its way between brokers.
type outcomes []outcome

type outcome struct {
	Code    errcode.Code `json:"code,omitempty"`
	Message string       `json:"message,omitempty"`
}

func outcomesOf(errs []error) *outcomes {
	all := make(outcomes, len(errs))
	for i, err := range errs {
		if err != nil {
			all[i] = outcome{errcode.Of(err), *errcode.MessageOf(err)}
		}
	}
	return &all
}

// call gives up once the other broker is fenced or has restarted, since a
// silent one would otherwise hold the caller for long after a failover.
func call[Request, Response any](ctx context.Context, b *Broker, to *cluster.Broker, method string, request *Request) (*Response, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer context.AfterFunc(b.lives.of(to), cancel)()
	return peer.Call[Request, Response](ctx, b.Peers, to.ID, to.ClusterAddr, method, request)
}

// callForEach makes a call that has count outcomes. If it fails as a whole, each has the code unreachable.
func callForEach[Request any](ctx context.Context, b *Broker, to *cluster.Broker, method string, request *Request, count int, unreachable errcode.Code) []error {
	answer, err := call[Request, outcomes](ctx, b, to, method, request)
	if err != nil || len(*answer) != count {
		return slices.Repeat([]error{errcode.New(unreachable, "broker %d gave no answer: %v", to.ID, err)}, count)
	}
	errs := make([]error, count)
	for i, o := range *answer {
		if o.Code != errcode.None {
			errs[i] = &errcode.Error{Code: o.Code, Message: o.Message}
		}
	}
	return errs
}

func exists(image *cluster.Image, p txn.TopicPartition) bool {
	topic := image.Topic(p.Topic)
	return topic != nil && p.Partition >= 0 && int(p.Partition) < len(topic.Partitions)
}

// askLeaders has ask answer for the partitions of each leader, side by side, and
// returns the answers in the order of partitions. ask gets nil for those without a leader.
func askLeaders[Answer any](image *cluster.Image, partitions []txn.TopicPartition, ask func(*cluster.Broker, []txn.TopicPartition) []Answer) []Answer {
	places := map[*cluster.Broker][]int{}
	for i, p := range partitions {
		leader, _ := leaderIn(image, image.Topic(p.Topic), p.Partition)
		places[leader] = append(places[leader], i)
	}
	answers := make([]Answer, len(partitions))
	var asking sync.WaitGroup
	for leader, own := range places {
		work := func() {
			led := make([]txn.TopicPartition, len(own))
			for j, i := range own {
				led[j] = partitions[i]
			}
			for j, answer := range ask(leader, led) {
				answers[own[j]] = answer
			}
		}
		if len(places) == 1 {
			work()
		} else {
			asking.Go(work)
		}
	}
	asking.Wait()
	return answers
}

// lives has a context for each broker that serves, which ends when it no longer does.
type lives struct {
	mu   sync.Mutex
	byID map[int32]life
}

type life struct {
	epoch int64
	ctx   context.Context
	end   context.CancelFunc
}

func (l *lives) follow(image *cluster.Image) {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := make(map[int32]life, len(image.Brokers))
	for _, b := range image.Brokers {
		if known, ok := l.byID[b.ID]; ok && !b.Fenced && known.epoch == b.Epoch {
			next[b.ID] = known
			delete(l.byID, b.ID)
		} else if !b.Fenced {
			ctx, end := context.WithCancel(context.Background()) //nolint:gosec // a later image ends it
			next[b.ID] = life{b.Epoch, ctx, end}
		}
	}
	for _, over := range l.byID {
		over.end()
	}
	l.byID = next
}

func (l *lives) of(b *cluster.Broker) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known, ok := l.byID[b.ID]; ok {
		return known.ctx
	}
	over, end := context.WithCancel(context.Background())
	end()
	return over
}
