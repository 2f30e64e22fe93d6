package group

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestPartitionOfIsJavasStringHash(t *testing.T) {
	for id, want := range map[string]int32{
		"":                   0,
		"hello":              99162322 % 50,
		"Hello World":        862545276 % 50, // the hash is negative
		"polygenelubricants": 0,              // the hash is the smallest int32
		"😀":                  (0xD83D*31 + 0xDE00) % 50,
	} {
		if got := PartitionOf(id, 50); got != want {
			t.Errorf("PartitionOf(%q) = %d, want %d", id, got, want)
		}
	}
}

func TestAnswersWaitForTheCommitWithoutHoldingUpHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, log := t.Context(), new(fakeLog)
		c := lead(t, log, onlyTopicT)
		who := mustJoin(t, c, newJoin())
		release := log.holdCommits()

		var waiting []chan error
		for _, call := range []func() error{
			func() error { return errorOf(c.Sync(ctx, &SyncRequest{Group: "g", Identity: who, Generation: 1})) },
			func() error {
				request := newCommit("g", 1, "")
				request.Identity, request.Generation = who, 1
				return c.Commit(ctx, request)[0]
			},
			func() error { return errorOf(fetchAll(ctx, c)) },
		} {
			outcome := inBackground(call)
			synctest.Wait()
			if len(outcome) > 0 {
				t.Fatalf("request %d was answered before the commit: %v", len(waiting), <-outcome)
			}
			waiting = append(waiting, outcome)
		}
		wantCode(t, c.Heartbeat(ctx, &HeartbeatRequest{"g", who, 1}), errcode.None)
		release()
		for _, outcome := range waiting {
			wantCode(t, <-outcome, errcode.None)
		}
	})
}

func TestAnUncommittedOffsetIsNeverShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := new(fakeLog)
		log.holdCommits()
		c := lead(t, log, onlyTopicT)
		wantCode(t, commitOne(t.Context(), c), errcode.CoordinatorNotAvailable)
		for range 2 {
			offsets, err := fetchAll(t.Context(), c)
			wantCode(t, err, errcode.CoordinatorNotAvailable)
			if len(offsets) > 0 {
				t.Errorf("shown %v", offsets)
			}
			c.Lead(0, 1, log) // nor by the next leader
		}
	})
}

func TestLogFailuresBecomeCoordinatorErrors(t *testing.T) {
	for cause, want := range map[error]errcode.Code{
		errcode.New(errcode.KafkaStorageError, "full"):    errcode.NotCoordinator,
		errcode.New(errcode.NotLeaderOrFollower, "moved"): errcode.NotCoordinator,
		errcode.New(errcode.NotEnoughReplicas, "alone"):   errcode.CoordinatorNotAvailable,
		errcode.New(errcode.MessageTooLarge, "large"):     errcode.UnknownServerError,
		io.ErrShortWrite: errcode.CoordinatorNotAvailable,
	} {
		synctest.Test(t, func(t *testing.T) {
			c := lead(t, &fakeLog{appendErr: cause}, onlyTopicT)
			wantCode(t, commitOne(t.Context(), c), want)
			wantCode(t, errorOf(c.Join(t.Context(), newJoin())), want)
		})
	}
}

func TestRequestsWaitForAShortLoadAndAreToldOfALongOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, log := t.Context(), &fakeLog{scanGate: make(chan struct{})}
		c := lead(t, log, onlyTopicT)
		wantCode(t, errorOf(fetchAll(ctx, c)), errcode.CoordinatorLoadInProgress)
		wantCode(t, errorOf(c.List(ctx, &ListRequest{})), errcode.CoordinatorLoadInProgress)
		wantCode(t, errorOf(c.Sync(ctx, &SyncRequest{Group: "g"})), errcode.RebalanceInProgress)
		wantCode(t, c.Heartbeat(ctx, &HeartbeatRequest{Group: "g"}), errcode.None)

		outcome := inBackground(func() error { return commitOne(ctx, c) })
		synctest.Wait()
		close(log.scanGate)
		wantCode(t, <-outcome, errcode.None)
	})
}

func TestCloseStopsALoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := lead(t, &fakeLog{scanGate: make(chan struct{})}, onlyTopicT)
		outcome := inBackground(func() error { return commitOne(t.Context(), c) })
		synctest.Wait()
		c.Close()
		wantCode(t, <-outcome, errcode.NotCoordinator)
	})
}

func TestResignReleasesRequestsAndMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, log := t.Context(), new(fakeLog)
		c := lead(t, log, onlyTopicT)
		mustJoin(t, c, newJoin())
		log.holdCommits()
		parked := inBackground(func() error { return errorOf(c.Join(ctx, newJoin())) })
		uncommitted := inBackground(func() error { return c.Commit(ctx, newCommit("h", 1, ""))[0] })
		synctest.Wait()
		c.Resign(0)
		wantCode(t, <-parked, errcode.NotCoordinator)
		wantCode(t, <-uncommitted, errcode.NotCoordinator)
		wantCode(t, commitOne(ctx, c), errcode.NotCoordinator)

		endOffset := log.endOffset
		time.Sleep(time.Hour)
		if used := c.environment.memory.usedBytes.Load(); used != 0 || log.endOffset != endOffset {
			t.Errorf("after resigning, %d bytes are charged and %d records were appended", used, log.endOffset-endOffset)
		}
	})
}

func TestSessionsEndByTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := lead(t, new(fakeLog), onlyTopicT)
		mustJoin(t, c, newJoin())
		start := time.Now()
		mustJoin(t, c, newJoin())
		if waited := time.Since(start); waited != 10*time.Second {
			t.Errorf("the silent member held up the rebalance for %v", waited)
		}
		time.Sleep(time.Hour)
		if description, err := c.Describe(t.Context(), "g"); err != nil || description.State != Empty {
			t.Errorf("after an hour of silence: %+v, %v", description, err)
		}
		time.Sleep(24 * time.Hour)
		wantCode(t, errorOf(c.Describe(t.Context(), "g")), errcode.GroupIDNotFound)
	})
}

func TestACallerThatGivesUpStaysInTheRebalance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := lead(t, new(fakeLog), onlyTopicT)
		first := newJoin()
		first.Identity = mustJoin(t, c, first)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantCode(t, errorOf(c.Join(ctx, newJoin())), errcode.NotCoordinator)
		if waiters := c.allShards()[0].waiters.size(); waiters != 0 {
			t.Errorf("%d waiters are left behind", waiters)
		}
		if result, err := c.Join(t.Context(), first); err != nil || len(result.Members) != 2 {
			t.Errorf("got %+v, %v, want two members", result, err)
		}
	})
}

func TestNothingPointsIntoARequestOrAScannedBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := new(fakeLog)
		c := lead(t, log, onlyTopicT)
		join, assignment := newJoin(), []byte("assignment")
		who := mustJoin(t, c, join)
		clear(join.Protocols[0].Metadata)
		request := &SyncRequest{Group: "g", Identity: who, Generation: 1, Assignments: map[string][]byte{who.MemberID: assignment}}
		wantCode(t, errorOf(c.Sync(t.Context(), request)), errcode.None)
		clear(assignment)
		for range 2 {
			description, err := c.Describe(t.Context(), "g")
			wantCode(t, err, errcode.None)
			if mb := description.Members[0]; string(mb.Metadata) != "subscription" || string(mb.Assignment) != "assignment" {
				t.Errorf("got %q and %q", mb.Metadata, mb.Assignment)
			}
			c.Lead(0, 1, log)
		}
	})
}

func TestStringsThatNoRecordCanHoldAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, long := new(fakeLog), strings.Repeat("x", maxStringBytes+1)
		c := lead(t, log, onlyTopicT)
		for _, spoil := range []func(*JoinRequest){
			func(r *JoinRequest) { r.Group = long },
			func(r *JoinRequest) { r.ClientID = long[memberIDSuffixBytes:] },
			func(r *JoinRequest) { r.ClientID, r.InstanceID = long, new("i") },
			func(r *JoinRequest) { r.InstanceID = new(long[memberIDSuffixBytes:]) },
			func(r *JoinRequest) { r.ProtocolType = long },
			func(r *JoinRequest) { r.Protocols[0].Name = long },
		} {
			request := newJoin()
			spoil(request)
			wantCode(t, errorOf(c.Join(t.Context(), request)), errcode.InvalidRequest)
		}
		wantCode(t, c.Commit(t.Context(), newCommit(long, 1, ""))[0], errcode.InvalidRequest)
		if log.endOffset != 0 {
			t.Errorf("%d records were stored", log.endOffset)
		}
	})
}

func TestTombstonesOfALargeTopicFitTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, deleted := new(fakeLog), false
		c := lead(t, log, func(name string) ([16]byte, int32) {
			if deleted {
				name = ""
			}
			return onlyTopicT(name)
		})
		for _, letter := range []string{"a", "b", "c"} {
			wantCode(t, c.Commit(t.Context(), newCommit(strings.Repeat(letter, 1000), 800, ""))[0], errcode.None)
		}
		deleted = true
		c.TopicsDeleted([]string{"t"})
		if log.endOffset != 2*3*800 {
			t.Errorf("%d tombstones were stored for %d offsets", log.endOffset-3*800, 3*800)
		}
	})
}
