package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/config"
)

// The log is worth a snapshot once replaying it costs half as much as loading
// one. That keeps starts quick, and the cost per change the same at any size.
// Costs are counted in bytes of JSON to decode.
const (
	entryCostBytes     = 512 // to fetch an entry from the store
	epochCostBytes     = 32  // to raise one partition's leader epoch, or give it new defaults
	minReplayCostBytes = 128 << 10
)

// machine is the state machine that raft drives.
type machine struct {
	settings *config.Broker // as at start
	selfID   int32

	published atomic.Pointer[Image]
	// applied is the index of the last entry of records that is in the published image, or in the draft before that.
	applied atomic.Uint64
	// failure is the first entry that could not be read. Nothing is applied after it.
	failure atomic.Pointer[error]
	// progress fires when applied or failure changes.
	progress signal
	// onCommit is called before each entry is applied.
	onCommit func()

	mu    sync.Mutex
	draft *Image
	// onChange is nil while history is replayed. Until it is set nothing is
	// published, so the draft is changed in place.
	onChange        func(*Image)
	replayCostBytes int
	snapshotBytes   int
}

func newMachine(settings *config.Broker, selfID int32) *machine {
	return &machine{settings: settings, selfID: selfID, onCommit: func() {}, draft: &Image{ControllerID: selfID, Settings: settings}}
}

// termStamp goes with an entry, and gives the term in which it was decided.
func termStamp(term uint64) []byte { return seal(binary.BigEndian.AppendUint64(nil, term)) }

// decidedInItsTerm is false for an entry whose controller lost and regained the
// lead before raft took it. Another controller may have changed the image in between.
func decidedInItsTerm(entry *raft.Log) (bool, error) {
	if len(entry.Extensions) == 0 {
		return true, nil
	}
	_, err := unseal(entry.Extensions)
	return bytes.Equal(entry.Extensions, termStamp(entry.Term)), err
}

// Apply returns nil, or why the entry had no effect.
func (m *machine) Apply(entry *raft.Log) any {
	m.onCommit()
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.failed(); err != nil {
		return err
	}
	records, err := decodeRecords(entry.Data)
	current, stampErr := decidedInItsTerm(entry)
	if err = cmp.Or(err, stampErr); err != nil {
		return m.fail(fmt.Errorf("entry %d of the raft log cannot be read: %w", entry.Index, err))
	}
	defer m.advance(entry.Index)
	if !current {
		return errNotController
	}
	m.replayCostBytes += entryCostBytes + len(entry.Data)
	for _, r := range records {
		m.draft.apply(r)
		if r.BrokerStarted != nil || r.SettingsReplaced != nil && r.SettingsReplaced.Broker != nil {
			m.replayCostBytes += epochCostBytes * m.draft.usage.partitions
		}
	}
	m.announce()
	return nil
}

func (m *machine) advance(index uint64) {
	m.applied.Store(index)
	m.progress.fire()
}

// await returns once holds does, which is tried after each entry.
func (m *machine) await(ctx context.Context, holds func() bool) error {
	for {
		moved := m.progress.next()
		if err := m.failed(); err != nil || holds() {
			return err
		}
		select {
		case <-moved.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (m *machine) awaitIndex(ctx context.Context, index uint64) error {
	return m.await(ctx, func() bool { return m.applied.Load() >= index })
}

// latest returns the state so far, published or not. A broker may be the controller before it has registered.
func (m *machine) latest() *Image {
	if image := m.published.Load(); image != nil {
		return image
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.freeze()
}

// goLive publishes the replayed state, and each change from now on.
func (m *machine) goLive(onChange func(*Image)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.onChange = onChange
	m.published.Store(m.freeze())
}

func (m *machine) announce() {
	if m.onChange != nil {
		image := m.freeze()
		// In this order, so that no client hears of a topic before its partitions are open.
		m.onChange(image)
		m.published.Store(image)
	}
}

// freeze returns the state so far, which will not change again.
func (m *machine) freeze() *Image {
	image := m.draft
	m.draft = image.draft()
	return image
}

// takeSnapshotDue reports whether it is time for a snapshot, and then starts
// counting afresh, so that one that fails is not tried again at once.
func (m *machine) takeSnapshotDue() bool {
	if !m.mu.TryLock() { // the controller does not wait for OnChange
		return false
	}
	defer m.mu.Unlock()
	if m.replayCostBytes < max(minReplayCostBytes, m.snapshotBytes/2) {
		return false
	}
	m.replayCostBytes = 0
	return true
}

// Snapshot captures the state for raft to store.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &capture{machine: m, image: m.freeze(), applied: m.applied.Load()}, m.failed()
}

// Restore replaces the state with a snapshot's.
func (m *machine) Restore(source io.ReadCloser) error {
	var applied uint64
	if err := binary.Read(source, binary.BigEndian, &applied); err != nil {
		return err
	}
	sealed, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	records, err := decodeRecords(sealed)
	if err != nil {
		return m.fail(fmt.Errorf("the snapshot cannot be read: %w", err))
	}
	defer m.advance(applied)
	m.draft = &Image{ControllerID: m.selfID, Settings: m.settings}
	for _, r := range records {
		m.draft.apply(r)
	}
	m.replayCostBytes, m.snapshotBytes = 0, len(sealed)
	m.announce()
	return nil
}

func (m *machine) failed() error {
	if failure := m.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (m *machine) fail(cause error) error {
	m.failure.Store(&cause)
	m.progress.fire()
	return cause
}

// capture is an image on its way into a snapshot.
type capture struct {
	machine *machine
	image   *Image
	applied uint64
}

// Persist writes the applied index and then the records. It leaves it to raft to close or cancel the sink.
func (c *capture) Persist(sink raft.SnapshotSink) error {
	sealed, _, err := encodeRecords(c.image.records(), math.MaxInt)
	if err != nil {
		return err
	}
	c.machine.mu.Lock()
	c.machine.snapshotBytes = len(sealed)
	c.machine.mu.Unlock()
	_, err = sink.Write(append(binary.BigEndian.AppendUint64(nil, c.applied), sealed...))
	return err
}

func (*capture) Release() {}
