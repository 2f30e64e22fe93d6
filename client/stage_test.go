package client_test

import (
	"context"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const nodes = 3

// stage makes one real broker look like a cluster. Each node relays frames to
// it, and refuses what is about a partition that it does not lead or a group that it does not coordinate.
type stage struct {
	broker  string
	running sync.WaitGroup

	mu     sync.Mutex
	epoch  int32 // moves every leader, and the coordinator, on by one node
	relays []*relay
	// tamper may change a frame on its way to the client, or return false to drop it.
	tamper func(header *native.Header, payload *[]byte) bool
}

type relay struct {
	*stage
	node           int32
	client, server net.Conn
	partitions     map[native.Handle]int32
	subscriptions  map[native.Handle]uint32
	toClient       chan []byte
}

func startStaged(t *testing.T, config client.Config) (*fixture, *stage) {
	direct := start(t)
	s := &stage{broker: direct.broker.NativeAddr}
	t.Cleanup(s.running.Wait)
	config.Brokers, config.Dial = []string{"node:1"}, s.dial
	f := connect(t, config)
	f.broker = direct.broker
	return f, s
}

func (s *stage) leader(partition int32) int32 { return (partition + s.epoch) % nodes }

func nodeAddress(id int32) native.Broker {
	return native.Broker{ID: id, Host: "node", Port: uint16(id + 1)}
}

func (s *stage) dial(_ context.Context, _, address string) (net.Conn, error) {
	server, err := net.Dial("tcp", s.broker)
	if err != nil {
		return nil, err
	}
	port, _ := strconv.Atoi(address[len("node:"):])
	near, far := net.Pipe()
	r := &relay{
		stage: s, node: int32(port - 1), client: far, server: server, toClient: make(chan []byte, 1<<14),
		partitions: map[native.Handle]int32{}, subscriptions: map[native.Handle]uint32{},
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.relays = append(s.relays, r)
	r.toClient <- []byte(native.Magic)
	var copying sync.WaitGroup
	copying.Go(func() { r.copyFrames(far, r.request) })
	copying.Go(func() { r.copyFrames(server, r.answer) })
	s.running.Go(func() {
		copying.Wait()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.relays = slices.DeleteFunc(s.relays, func(other *relay) bool { return other == r })
		close(r.toClient)
	})
	s.running.Go(func() {
		for frame := range r.toClient {
			_, _ = far.Write(frame)
		}
	})
	_, err = server.Write([]byte(native.Magic))
	return near, err
}

func (r *relay) copyFrames(from net.Conn, pass func(native.Header, []byte)) {
	defer r.client.Close()
	defer r.server.Close()
	read := func(size uint32) ([]byte, bool) {
		data := make([]byte, size)
		_, err := io.ReadFull(from, data)
		return data, err == nil
	}
	for _, ok := read(uint32(len(native.Magic))); ok; {
		var data []byte
		if data, ok = read(native.HeaderBytes); !ok {
			return
		}
		header := native.DecodeHeader(data)
		if data, ok = read(header.PayloadBytes); ok {
			pass(header, data)
		}
	}
}

func frameOf(header native.Header, payload []byte) []byte {
	header.PayloadBytes = uint32(len(payload))
	return append(header.Append(nil), payload...)
}

func payloadOf(m native.Message) []byte {
	frame, _ := native.AppendFrame(nil, 0, 0, m)
	return frame[native.HeaderBytes:]
}

func rewrite[M native.Message](payload []byte, m M, change func(M)) []byte {
	if err := native.Decode(payload, m); err != nil {
		panic(err)
	}
	change(m)
	return payloadOf(m)
}

func (r *relay) request(header native.Header, payload []byte) {
	if payload, ok := r.admit(header, payload); ok {
		_, _ = r.server.Write(frameOf(header, payload))
	}
}

func (r *relay) admit(header native.Header, payload []byte) ([]byte, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch op := header.Opcode; {
	case op == native.OpOpen:
		payload = rewrite(payload, &native.Open{}, func(m *native.Open) { r.partitions[m.Handle], m.LeaderEpoch = m.Partition, -1 })
	case op == native.OpListOffsets:
		payload = rewrite(payload, &native.OffsetQueries{}, func(m *native.OffsetQueries) {
			for i := range m.Queries {
				m.Queries[i].LeaderEpoch = -1
			}
		})
	case op == native.OpProduce || op == native.OpSubscribe:
		handle := native.Handle(payload[0])<<8 | native.Handle(payload[1])
		if r.leader(r.partitions[handle]) != r.node {
			r.disown(op, header.ID, handle)
			return nil, false
		}
		if op == native.OpSubscribe {
			r.subscriptions[handle] = header.ID
		}
	case op > native.OpFindCoordinator && op != native.OpListGroups && r.leader(0) != r.node:
		r.toClient <- native.AppendFailure(nil, op, header.ID, native.Failure{Code: int16(errcode.NotCoordinator), Leader: -1, LeaderEpoch: -1})
		return nil, false
	}
	return payload, true
}

func (r *relay) disown(op native.Opcode, id uint32, handle native.Handle) {
	failure := native.Failure{Code: int16(errcode.NotLeaderOrFollower), Leader: r.leader(r.partitions[handle]), LeaderEpoch: r.epoch}
	r.toClient <- native.AppendFailure(nil, op, id, failure)
}

func (r *relay) answer(header native.Header, payload []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch op := header.Opcode; {
	case header.Failed():
	case op == native.OpHello:
		payload = rewrite(payload, &native.Welcome{}, func(m *native.Welcome) { m.BrokerID = r.node })
	case op == native.OpFindCoordinator:
		payload = payloadOf(new(nodeAddress(r.leader(0))))
	case op == native.OpMetadata:
		payload = rewrite(payload, &native.Metadata{}, func(m *native.Metadata) {
			m.Brokers = []native.Broker{nodeAddress(0), nodeAddress(1), nodeAddress(2)}
			for _, topic := range m.Topics {
				for i := range topic.Partitions {
					topic.Partitions[i].Leader, topic.Partitions[i].LeaderEpoch = r.leader(int32(i)), r.epoch
				}
			}
		})
	}
	if r.tamper == nil || r.tamper(&header, &payload) {
		r.toClient <- frameOf(header, payload)
	}
}

func (s *stage) moveLeaders() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.epoch++
	for _, r := range s.relays {
		for handle, id := range r.subscriptions {
			r.disown(native.OpPush, id, handle)
		}
		clear(r.subscriptions)
	}
}

func (s *stage) cutConnections() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.relays {
		_ = r.client.Close()
	}
}

func (s *stage) setTamper(tamper func(*native.Header, *[]byte) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tamper = tamper
}
