package harness

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// pollInterval is the resolution of Process.StartupTime.
const pollInterval = time.Millisecond

// awaitMetadata returns once addr answers a Metadata request with at least that many live brokers.
func awaitMetadata(ctx context.Context, addr string, brokers int, child *Child) error {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		err := askMetadata(ctx, addr, brokers)
		if err == nil {
			return nil
		}
		select {
		case <-ticker.C:
		case <-child.exited:
			return fmt.Errorf("ended with %s before it served", child.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("%w; last attempt: %w", ctx.Err(), err)
		}
	}
}

func askMetadata(ctx context.Context, addr string, brokers int) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	request := kmsg.NewPtrMetadataRequest()
	request.Version = 4
	request.Topics = []kmsg.MetadataRequestTopic{} // none; nil would mean all
	response, err := Exchange(conn, request)
	if err != nil {
		return err
	}
	if metadata, ok := response.(*kmsg.MetadataResponse); !ok || len(metadata.Brokers) < brokers {
		return fmt.Errorf("the answer to Metadata lists fewer than %d brokers", brokers)
	}
	return nil
}

// Frame returns request as it goes on the wire.
func Frame(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("harness")).AppendRequest(nil, request, 0)
}

// Exchange sends one request on conn and reads its response, with none of a
// client's retries. The request's version must not be a flexible one.
func Exchange(conn net.Conn, request kmsg.Request) (kmsg.Response, error) {
	if _, err := conn.Write(Frame(request)); err != nil {
		return nil, err
	}
	var header [8]byte // length, correlation id
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(conn, int64(binary.BigEndian.Uint32(header[:]))-4))
	if err != nil {
		return nil, err
	}
	response := request.ResponseKind()
	return response, response.ReadFrom(body)
}
