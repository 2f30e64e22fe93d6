package kafkaapi_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// rawFrame returns request 1 with a null client id.
func rawFrame(key kmsg.Key, version int16, body ...byte) []byte {
	frame := binary.BigEndian.AppendUint32(nil, uint32(10+len(body)))
	frame = binary.BigEndian.AppendUint16(frame, uint16(key))
	frame = binary.BigEndian.AppendUint16(frame, uint16(version))
	return slices.Concat(frame, []byte{0, 0, 0, 1, 0xff, 0xff}, body)
}

func apiVersionsAt(version int16) *kmsg.ApiVersionsRequest {
	return &kmsg.ApiVersionsRequest{Version: version, ClientSoftwareName: "test", ClientSoftwareVersion: "1.0"}
}

func TestTheVersionsThatOldAndNewClientsNeedAreAdvertised(t *testing.T) {
	conn := brokertest.Start(t).Dial()
	for version := range int16(5) {
		ranges := map[kmsg.Key]string{}
		for _, served := range brokertest.Do[*kmsg.ApiVersionsResponse](conn, apiVersionsAt(version)).ApiKeys {
			ranges[kmsg.Key(served.ApiKey)] = fmt.Sprint(served.MinVersion, "-", served.MaxVersion)
		}
		for key, want := range map[kmsg.Key]string{
			kmsg.Metadata: "0-13", kmsg.Produce: "0-13", kmsg.Fetch: "4-18", kmsg.ListOffsets: "1-11",
			kmsg.FindCoordinator: "0-6", kmsg.JoinGroup: "0-9", kmsg.SyncGroup: "0-5", kmsg.Heartbeat: "0-4", kmsg.LeaveGroup: "0-5",
			kmsg.OffsetCommit: "2-10", kmsg.OffsetFetch: "1-10", kmsg.OffsetForLeaderEpoch: "2-4",
		} {
			if ranges[key] != want {
				t.Errorf("ApiVersions v%d gives %s as %q, want %s", version, key.Name(), ranges[key], want)
			}
		}
	}
}

func TestATooNewApiVersionsIsAnsweredInTheOldestLayout(t *testing.T) {
	conn := brokertest.Start(t).Dial()
	conn.Frames(apiVersionsAt(0)) // takes the correlation id of the frame below
	conn.SendBytes(rawFrame(kmsg.ApiVersions, 99, 0, 0xde, 0xad))
	response := brokertest.Receive[*kmsg.ApiVersionsResponse](conn, apiVersionsAt(0))
	if errcode.Code(response.ErrorCode) != errcode.UnsupportedVersion || len(response.ApiKeys) != 1 || response.ApiKeys[0].ApiKey != int16(kmsg.ApiVersions) {
		t.Fatalf("got %+v, want UNSUPPORTED_VERSION and the range of ApiVersions", response)
	}
	if retried := brokertest.Do[*kmsg.ApiVersionsResponse](conn, apiVersionsAt(3)); retried.ErrorCode != 0 {
		t.Errorf("the retry got error %d", retried.ErrorCode)
	}
}

func TestRequestsAreAnsweredHoweverTheyAreCut(t *testing.T) {
	w := newWireTopic(t, brokertest.Start(t), 1)
	for round, pieceBytes := range []int{1 << 20, 1, 7} {
		versions, metadata := apiVersionsAt(0), metadataFor(0, w.topic.Name)
		produce, fetch := w.topic.ProduceRequest(9, plainBatch("a")), w.topic.FetchRequest(4, int64(round))
		for piece := range slices.Chunk(w.Frames(versions, metadata, produce, fetch), pieceBytes) {
			w.SendBytes(piece)
		}
		w.wantCode("ApiVersions", brokertest.Receive[*kmsg.ApiVersionsResponse](w.Conn, versions).ErrorCode, errcode.None)
		w.want("Metadata", *brokertest.Receive[*kmsg.MetadataResponse](w.Conn, metadata).Topics[0].Topic, w.topic.Name)
		w.want("Produce", brokertest.Receive[*kmsg.ProduceResponse](w.Conn, produce).Topics[0].Partitions[0].BaseOffset, round)
		w.want("Fetch", w.summary(brokertest.Receive[*kmsg.FetchResponse](w.Conn, fetch)), "[0:[a]]")
	}
}

func TestABadFrameClosesItsConnectionAloneAndIsLogged(t *testing.T) {
	for cause, frame := range map[string][]byte{
		"over socket.request.max.bytes":   {0x7f, 0, 0, 0},
		"too short for a request header":  {0, 0, 0, 2, 0, 0},
		"TLS handshake":                   {0x16, 3, 1, 2, 0},
		"belongs on the admin port":       []byte("GET /metrics HTTP/1.1\r\n"),
		"API key 999":                     rawFrame(999, 0),
		"Fetch version 3 is not served":   rawFrame(kmsg.Fetch, 3),
		"malformed Produce v2":            rawFrame(kmsg.Produce, 2, make([]byte, 10)...),
		"malformed Produce v7":            rawFrame(kmsg.Produce, 7, 0xff, 0xff, 0, 1, 0, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff),
		"malformed Fetch v12":             rawFrame(kmsg.Fetch, 12, 0, 1, 2),
		"malformed Metadata v1":           rawFrame(kmsg.Metadata, 1, 0x7f, 0xff, 0xff, 0xff),
		"Heartbeat request of 1048576 by": {0, 0x10, 0, 0, 0, byte(kmsg.Heartbeat), 0, 0},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			w := newWireTopic(t, brokertest.StartPenstock(t, nil), 1)
			bad := w.broker.Dial()
			bad.SendBytes(frame)
			bad.ExpectClosed()
			w.want("another connection's append", w.Append(w.topic, "a"), 0)
			if !strings.Contains(w.broker.Log(), cause) {
				t.Errorf("the log does not say %q", cause)
			}
		})
	}
}

func TestAFloodOfBadFramesDoesNotFloodTheLog(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	const connections = 300
	for range connections {
		bad := broker.Dial()
		bad.SendBytes(rawFrame(999, 0))
		bad.ExpectClosed()
		_ = bad.Close()
	}
	if lines := strings.Count(broker.Log(), "closed a connection"); lines == 0 || lines > connections/3 {
		t.Errorf("%d bad connections left %d lines in the log", connections, lines)
	}
}

// FuzzRequest wants every frame answered or refused. The broker's log is checked for panics at the end.
func FuzzRequest(f *testing.F) {
	broker := brokertest.StartPenstock(f, nil)
	topic, conn := broker.CreateTopic(2), broker.Dial()
	const headerBytes = 14 + len(brokertest.ClientID)
	seed := func(request kmsg.Request) {
		f.Add(request.Key(), request.GetVersion(), conn.Frames(request)[headerBytes:])
	}
	seed(topic.ProduceRequest(9, plainBatch("a"), plainBatch("b")))
	seed(topic.FetchRequest(12, 0, 0))
	seed(topic.ListOffsetsRequest(7, 0, 5))
	for _, served := range brokertest.Do[*kmsg.ApiVersionsResponse](broker.Dial(), apiVersionsAt(3)).ApiKeys {
		for version := served.MinVersion; version <= served.MaxVersion; version++ {
			request := kmsg.RequestForKey(served.ApiKey)
			request.SetVersion(version)
			seed(request)
		}
	}
	f.Fuzz(func(t *testing.T, key, version int16, body []byte) {
		socket, err := net.Dial("tcp", broker.KafkaAddr)
		if err != nil {
			t.Fatal(err)
		}
		defer socket.Close()
		_, _ = socket.Write(rawFrame(kmsg.Key(key), version, body...)) // the broker may have closed already
		_ = socket.(*net.TCPConn).CloseWrite()
		_ = socket.SetReadDeadline(time.Now().Add(time.Second)) // a join may wait for other members
		answer, _ := io.ReadAll(socket)
		if len(answer) >= 4 && int(binary.BigEndian.Uint32(answer)) < len(answer)-4 {
			t.Errorf("the answer is more than one frame: % x", answer)
		}
		if strings.Contains(broker.Log(), "internal error") {
			t.Fatal(broker.Log())
		}
	})
}
