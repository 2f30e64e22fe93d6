package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// setUpTimeout is how long a topic may take to be served or to be removed. It may have thousands of partitions.
const setUpTimeout = 5 * time.Minute

// Create makes the workload's topic, and returns once every partition is served. Call Delete even if it fails.
func (w *Workload) Create(ctx context.Context, at Endpoint) error {
	if err := w.reach(ctx, at); err != nil {
		return err
	}
	err := retry(ctx, func() error {
		err := w.dialect.createTopic(ctx)
		if errors.Is(err, kerr.TopicAlreadyExists) && w.created { // by an attempt that timed out
			return nil
		}
		// Unless the broker has said no, the topic may be there.
		_, refused := errors.AsType[*kerr.Error](err)
		w.created = w.created || !refused || kerr.IsRetriable(err)
		return err
	})
	if err == nil {
		err = retry(ctx, func() error { return w.survey(ctx, true) })
	}
	if err != nil {
		return fmt.Errorf("create topic %s: %w", w.topic, err)
	}
	return nil
}

// Use takes a topic that exists, as it is. Nothing else may write to it, and Delete leaves it alone.
func (w *Workload) Use(ctx context.Context, at Endpoint) error {
	if err := w.reach(ctx, at); err != nil {
		return err
	}
	if at.Canned {
		w.layOut(slices.Repeat([]string{at.Addr}, w.traffic.Partitions))
	} else if err := w.survey(ctx, false); err != nil {
		return fmt.Errorf("topic %s: %w", w.topic, err)
	}
	return nil
}

func (w *Workload) reach(ctx context.Context, at Endpoint) (err error) {
	if w.at = at; at.Native {
		w.dialect = &nativeDialect{Workload: w}
	} else {
		w.dialect, err = reachKafka(ctx, w)
	}
	return err
}

func retry(ctx context.Context, attempt func() error) error {
	for deadline := time.Now().Add(setUpTimeout); ; time.Sleep(10 * time.Millisecond) {
		if err := attempt(); !kerr.IsRetriable(err) || time.Now().After(deadline) || ctx.Err() != nil {
			return err
		}
	}
}

// survey finds the leaders, and where the workload's records will start.
func (w *Workload) survey(ctx context.Context, isNew bool) error {
	leaders, inSync, err := w.dialect.describe(ctx)
	switch {
	case err != nil:
		return err
	case len(leaders) == 0, isNew && len(leaders) != w.traffic.Partitions:
		return kerr.UnknownTopicOrPartition
	case isNew && !inSync:
		return kerr.NotEnoughReplicas
	}
	w.layOut(leaders)
	return w.eachEndOffset(ctx, func(index int32, offset int64) error {
		w.partitions[index].firstOffset = offset
		return nil
	})
}

func (w *Workload) eachEndOffset(ctx context.Context, visit func(index int32, offset int64) error) error {
	for leader, partitions := range w.byLeader() {
		offsets, err := w.dialect.endOffsets(ctx, leader, partitions)
		for i := 0; err == nil && i < len(offsets); i++ {
			err = visit(partitions[i], offsets[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Delete removes the topic if Create made it.
func (w *Workload) Delete(ctx context.Context) error {
	if !w.created {
		return nil
	}
	err := retry(ctx, func() error {
		if err := w.dialect.deleteTopic(ctx); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return err
		}
		return nil
	})
	if w.created = err != nil; err != nil {
		return fmt.Errorf("delete topic %s: %w", w.topic, err)
	}
	return nil
}

// InSync reports whether no replica has been left behind, which would have made the others' work lighter.
func (w *Workload) InSync(ctx context.Context) (bool, error) {
	_, inSync, err := w.dialect.describe(ctx)
	return inSync, err
}

// Verify checks that the topic holds what was sent and no more. It reads all of that back, unless consumers have.
func (w *Workload) Verify(ctx context.Context) error {
	if err := w.awaitEndOffsets(ctx); err != nil || w.traffic.Consumers > 0 {
		return err
	}
	if _, err := w.Fetch(ctx, Run{}); err != nil {
		return fmt.Errorf("read back: %w", err)
	}
	return nil
}

// awaitEndOffsets waits only for records that no acknowledgement has shown to be committed.
func (w *Workload) awaitEndOffsets(ctx context.Context) error {
	for deadline := time.Now().Add(stallTimeout); ; time.Sleep(10 * time.Millisecond) {
		behind := false
		err := w.eachEndOffset(ctx, func(index int32, offset int64) error {
			want := w.endOffset(index)
			if behind = offset < want; offset != want {
				return fmt.Errorf("partition %d ends at offset %d, but what was written to it ends at %d", index, offset, want)
			}
			return nil
		})
		if !behind || w.traffic.Acks == AcksAll || time.Now().After(deadline) || ctx.Err() != nil {
			return err
		}
	}
}

// OpenIdle opens the traffic's idle connections. Call closeAll even if it fails.
func (w *Workload) OpenIdle(ctx context.Context) (closeAll func(), err error) {
	var links []*link
	closeAll = func() {
		for _, idle := range links {
			_ = idle.socket.Close()
		}
	}
	for i := range w.traffic.IdleConnections {
		idle, err := w.open(ctx, w.writers[i%len(w.writers)].addr, nil)
		if err != nil {
			return closeAll, fmt.Errorf("idle connection %d: %w", i+1, err)
		}
		links = append(links, idle)
	}
	return closeAll, nil
}

func (w *Workload) open(ctx context.Context, addr string, partitions []int32) (*link, error) {
	conn, err := w.dialect.connect(ctx, addr, partitions)
	if err != nil {
		return nil, err
	}
	return detach(conn)
}
