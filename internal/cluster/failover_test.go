package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/peer"
)

func TestDeathOfTheControllerNeedsNoTimeout(t *testing.T) {
	t.Parallel()
	nodes := startThree(t, patientSettings)
	for round := range 3 {
		controller, others := splitController(t, nodes)
		name := "t" + string(rune('0'+round))
		create(t, others[0].Cluster, placedOn(name, controller, others[0], others[1]))
		controller.kill()
		for _, n := range others {
			n.await("the partition has moved", func(im *Image) bool {
				return im.Broker(controller.id).Fenced && partitionOf(im, name).Leader == others[0].id
			})
		}
		startAll(t, controller)
		others[0].await("it is back", func(im *Image) bool { return im.Broker(controller.id).Active() })
	}
}

func TestDeathOfAnotherBrokerNeedsNoTimeoutAndNoElection(t *testing.T) {
	t.Parallel()
	controller, others := splitController(t, startThree(t, patientSettings))
	term := controller.quorum.raft.CurrentTerm()
	others[0].kill()
	others[1].await("it is fenced", func(im *Image) bool { return im.Broker(others[0].id).Fenced })
	if im := controller.Image(); !controller.quorum.leads(term) || !im.Broker(others[1].id).Active() {
		t.Errorf("the term went from %d to %d, and the brokers are %+v", term, controller.quorum.raft.CurrentTerm(), im.Brokers)
	}
}

func TestSilentControllerIsReplacedAndFenced(t *testing.T) {
	t.Parallel()
	controller, others := splitController(t, startThree(t, map[string]string{
		"controller.quorum.fetch.timeout.ms": "500", "broker.session.timeout.ms": "1000", "broker.heartbeat.interval.ms": "100",
	}))
	// Its port goes on accepting and says nothing, as that of a stopped process does.
	hang := func(ctx context.Context, _ int32, _ *any) (*none, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	for _, method := range []string{statusMethod, beating.method} {
		peer.Handle(controller.peers, method, hang)
	}
	must(t, controller.stop())
	others[0].await("it is fenced", func(im *Image) bool { return im.Broker(controller.id).Fenced && im.Broker(others[1].id).Active() })
}

func TestBrokenConnectionToALiveBrokerChangesNothing(t *testing.T) {
	t.Parallel()
	nodes := startThree(t, patientSettings)
	controller, others := splitController(t, nodes)
	term, id := controller.quorum.raft.CurrentTerm(), controller.dir.ClusterID
	for _, n := range nodes {
		n.peers.SetClusterID("") // which closes every connection
		n.peers.SetClusterID(id)
	}
	for _, n := range others {
		if got := controller.inquire(t.Context(), controller.Image().Broker(n.id)); got == dead {
			t.Errorf("node %d was found dead", n.id)
		}
		_, err := n.NextProducerID(t.Context())
		must(t, err)
	}
	if !controller.quorum.leads(term) || strings.Contains(controller.log.String(), "fenced") {
		t.Error("there was a failover")
	}
}

func TestPausedControllerFencesNobodyWhenItWakes(t *testing.T) {
	t.Parallel()
	const session = 2 * time.Second
	controller, _ := splitController(t, startThree(t, map[string]string{
		"controller.quorum.fetch.timeout.ms": "3600000", "broker.session.timeout.ms": "2000", "broker.heartbeat.interval.ms": "100",
	}))
	must(t, controller.submit(t.Context(), false, func(o *office) error {
		<-time.After(session + session/4)
		o.tick() // before any heartbeat that has queued up
		return nil
	}))
	if strings.Contains(controller.log.String(), "fenced") {
		t.Error("a broker was fenced")
	}
}

func TestBrokerThatWasFencedAliveUnfencesItself(t *testing.T) {
	t.Parallel()
	controller, others := splitController(t, startThree(t, patientSettings))
	before := controller.Image().Broker(others[0].id)
	must(t, controller.declareDead(t.Context(), before))
	if !strings.Contains(controller.log.String(), "a broker is fenced") {
		t.Fatal("it was not fenced")
	}
	controller.await("it is active again", func(im *Image) bool { return reflect.DeepEqual(im.Broker(before.ID), before) })
}

func TestHandOverMovesTheControllerAndTellsTheNewLeaders(t *testing.T) {
	t.Parallel()
	controller, others := splitController(t, startThree(t, patientSettings))
	create(t, controller.Cluster, placedOn("shared", controller, others[1]), placedOn("own", controller))
	must(t, controller.HandOver(t.Context()))
	if im := controller.Image(); controller.IsController() || partitionOf(im, "shared").Leader != others[1].id || partitionOf(im, "own").Leader != controller.id {
		t.Errorf("controller = %v, partitions = %+v and %+v", controller.IsController(), partitionOf(im, "shared"), partitionOf(im, "own"))
	}
	must(t, controller.Close())
	others[0].await("it is fenced", func(im *Image) bool { return im.Broker(controller.id).Fenced })
}

func TestPassingTheLeadOnTakesOneElection(t *testing.T) {
	t.Parallel()
	nodes := startThree(t, patientSettings)
	for range 200 {
		controller, _ := splitController(t, nodes)
		term, began := controller.quorum.raft.CurrentTerm(), time.Now()
		controller.abdicate(t.Context())
		must(t, controller.persist(t.Context(), "", func(ctx context.Context) error {
			_, err := beating.ask(ctx, controller.Cluster, controller.pulse())
			return err
		}))
		// An election that drags on is rightly held again.
		if now := controller.quorum.raft.CurrentTerm(); now > term+1 && time.Since(began) < electionTime {
			t.Fatalf("the term went from %d to %d", term, now)
		}
	}
}

func TestHandOverWithoutAQuorumGivesUp(t *testing.T) {
	t.Parallel()
	controller, others := splitController(t, startThree(t, patientSettings))
	others[0].kill()
	others[1].kill()
	if err := controller.HandOver(t.Context()); !errors.Is(err, errNoQuorum) {
		t.Errorf("error = %v", err)
	}
	must(t, controller.Close())
}

func TestOnlyACleanStopKeepsAReplicaEligible(t *testing.T) {
	t.Parallel()
	for _, clean := range []bool{true, false} {
		controller, others := splitController(t, startThree(t, patientSettings))
		n, topic := others[0], placedOn("t", controller, others[0])
		topic.Configs = map[string]*string{"min.insync.replicas": new("2")}
		create(t, n.Cluster, topic)
		must(t, n.Close())
		if clean {
			must(t, n.MarkClean())
		}
		n.kill()
		startAll(t, n)
		if p := partitionOf(n.Image(), "t"); slices.Contains(p.Eligible, n.id) != clean {
			t.Errorf("after a stop with clean = %v, the partition is %+v", clean, p)
		}
		// The marker is for one start only.
		n.kill()
		startAll(t, n)
		if p := partitionOf(n.Image(), "t"); slices.Contains(p.Eligible, n.id) {
			t.Errorf("after a crash, the partition is %+v", p)
		}
	}
}

func TestBrokersThatFellBehindTheLogGetASnapshot(t *testing.T) {
	t.Parallel()
	nodes := startThree(t, patientSettings)
	controller, others := splitController(t, nodes)
	late := others[0]
	late.kill()
	snapshotAndTrim(t, controller.Cluster)
	// A new leader starts from the end of its log, and not from where the last one left off.
	controller.kill()
	startAll(t, controller)
	for _, wipe := range []bool{false, true} {
		if wipe {
			must(t, os.RemoveAll(late.path))
		}
		startAll(t, late)
		if first, _ := late.quorum.store.FirstIndex(); late.quorum.snapshots.index() == 0 || first == 1 {
			t.Errorf("its log starts at %d, with a snapshot at %d", first, late.quorum.snapshots.index())
		}
		late.kill()
		startAll(t, late) // from the snapshot that it was sent
		controller.await("all have the same metadata", func(im *Image) bool { return reflect.DeepEqual(im.records(), late.Image().records()) })
		late.kill()
	}
}

func TestEntryDecidedInAnOlderTermHasNoEffect(t *testing.T) {
	c := open(t, optionsAt(t, t.TempDir()))
	create(t, c, topicOf("kept", 1))
	entry, _, err := encodeRecords([]record{{TopicDeleted: (*storedID)(&c.Image().Topic("kept").ID)}}, entryTargetBytes)
	must(t, err)
	term := c.quorum.raft.CurrentTerm()
	if err := c.quorum.commit(entry, term-1); !errors.Is(err, errNotController) || c.Image().Topic("kept") == nil {
		t.Errorf("error = %v, topic = %v", err, c.Image().Topic("kept"))
	}
	if must(t, c.quorum.commit(entry, term)); c.Image().Topic("kept") != nil {
		t.Error("the same entry had no effect in its own term")
	}
}

func TestFollowersAreToldOfACommitWithoutAnotherEntry(t *testing.T) {
	t.Parallel()
	controller, others := splitController(t, startThree(t, patientSettings))
	// Raft's own idle messages carry the deprecated Leader field, and are kept from counting.
	follower := others[0].quorum.transport
	peer.Handle(others[0].peers, appendMethod, func(ctx context.Context, _ int32, request *addressed[raft.AppendEntriesRequest]) (*any, error) {
		if len(request.Message.Leader) > 0 { //nolint:staticcheck // see above
			request.Message.LeaderCommitIndex = 0
		}
		response, err := follower.deliver(ctx, raft.RPC{Command: request.Message})
		return &response, err
	})
	create(t, controller.Cluster, topicOf("t", 1))
	others[0].await("it has the topic", func(im *Image) bool { return im.Topic("t") != nil })
}

func TestNewDirectoryTakesNoMessageForTheOldOne(t *testing.T) {
	t.Parallel()
	controller, others := splitController(t, startThree(t, patientSettings))
	n := others[0]
	old := n.quorum.transport.id
	n.kill()
	must(t, os.RemoveAll(filepath.Join(n.path, "metadata"))) // even with penstock.json left
	startAll(t, n)

	vote := &raft.RequestVoteRequest{RPCHeader: controller.quorum.transport.header(), Term: 99, LastLogTerm: 99, LeadershipTransfer: true}
	err := controller.quorum.transport.RequestVote(old, "", vote, &raft.RequestVoteResponse{})
	if err == nil || !strings.Contains(err.Error(), "not "+string(old)) || n.quorum.raft.CurrentTerm() == vote.Term {
		t.Errorf("error = %v, term = %d", err, n.quorum.raft.CurrentTerm())
	}
	if _, member := findServer(controller.quorum.raft, old); member || len(voters(controller.quorum.raft)) != 3 {
		t.Errorf("servers = %v", servers(controller.quorum.raft))
	}
}

func TestBrokerWhoseIDWasTakenFails(t *testing.T) {
	t.Parallel()
	controller, others := splitController(t, startThree(t, patientSettings))
	usurper := *controller.Image().Broker(others[0].id)
	usurper.Incarnation++
	must(t, controller.submit(t.Context(), false, func(o *office) error {
		_, err := o.admit(&Registration{Broker: usurper})
		return err
	}))
	select {
	case err := <-others[0].Failed():
		if !strings.Contains(err.Error(), "another broker has taken its id") {
			t.Errorf("error = %v", err)
		}
	case <-time.After(time.Minute):
		t.Error("it carries on")
	}
}

func TestLogDropsEntriesFromBeforeASnapshotThatItWasSent(t *testing.T) {
	o := optionsAt(t, t.TempDir())
	q, err := openQuorum(o.Dir, o.Logger, nil)
	must(t, err)
	defer func() { must(t, q.close()) }()
	must(t, q.store.StoreLogs([]*raft.Log{{Index: 1, Term: 1}, {Index: 2, Term: 1}}))
	sink, err := q.snapshots.Create(1, 9, 3, raft.Configuration{}, 1, nil)
	must(t, err)
	must(t, sink.Close())
	must(t, q.store.StoreLog(&raft.Log{Index: 10, Term: 3}))

	var entry raft.Log
	if err := q.store.GetLog(2, &entry); !errors.Is(err, raft.ErrLogNotFound) {
		t.Errorf("entry 2: error = %v", err)
	}
	if err := q.store.GetLog(9, &entry); err != nil || entry.Term != 3 {
		t.Errorf("the snapshot's last entry = %+v, %v", entry, err)
	}
}
