package cluster

import (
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

	mu    sync.Mutex
	draft *Image
	// onChange is nil while history is replayed. Until it is set nothing is
	// published, so the draft is changed in place.
	onChange        func(*Image)
	replayCostBytes int
	snapshotBytes   int
	// failure is the first entry that could not be read. Nothing is applied after it.
	failure error
}

func newMachine(settings *config.Broker, selfID int32) *machine {
	return &machine{settings: settings, selfID: selfID, draft: &Image{ControllerID: selfID, Settings: settings}}
}

// Apply returns nil, or the error that has stopped the machine.
func (m *machine) Apply(entry *raft.Log) any {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure != nil {
		return m.failure
	}
	records, err := decodeRecords(entry.Data)
	if err != nil {
		m.failure = fmt.Errorf("entry %d of the raft log cannot be read: %w", entry.Index, err)
		return m.failure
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
	m.mu.Lock()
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
	return &capture{machine: m, image: m.freeze()}, m.failure
}

// Restore replaces the state with a snapshot's.
func (m *machine) Restore(source io.ReadCloser) error {
	sealed, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	records, err := decodeRecords(sealed)
	if err != nil {
		m.failure = fmt.Errorf("the snapshot cannot be read: %w", err)
		return m.failure
	}
	m.draft = &Image{ControllerID: m.selfID, Settings: m.settings}
	for _, r := range records {
		m.draft.apply(r)
	}
	m.replayCostBytes, m.snapshotBytes = 0, len(sealed)
	m.announce()
	return nil
}

func (m *machine) failed() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure
}

// capture is an image on its way into a snapshot.
type capture struct {
	machine *machine
	image   *Image
}

// Persist leaves it to raft to close or cancel the sink.
func (c *capture) Persist(sink raft.SnapshotSink) error {
	sealed, _, err := encodeRecords(c.image.records(), math.MaxInt)
	if err != nil {
		return err
	}
	c.machine.mu.Lock()
	c.machine.snapshotBytes = len(sealed)
	c.machine.mu.Unlock()
	_, err = sink.Write(sealed)
	return err
}

func (*capture) Release() {}
