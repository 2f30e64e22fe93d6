package compat

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const transcriptLegend = `# "connect" opens a connection to a listener and exchanges the magic. "closed" wants the broker to close it.
# ">" is sent and "<" is wanted: opcode, flags, id and payload, in hexadecimal. The payload's length is left out.
# "*" is any bytes. {NAME:N} is N bytes that differ from run to run, and {NAME} is the same bytes again.
# {kafka-LISTENER} and {native} are the broker's addresses.`

const (
	magic        = "\x89PNS"
	headerDigits = 12 // without the length
)

// wire moves a transcript's frames. It uses nothing of codec/native, so that a change there cannot hide itself.
type wire struct {
	*broker
	conn    net.Conn
	greeted bool
	// values are in hexadecimal, by name.
	values map[string]string
}

func newWire(b *broker) *wire {
	native := netip.MustParseAddrPort(b.NativeAddr)
	return &wire{broker: b, values: map[string]string{
		"kafka-open": hexString(b.KafkaAddr), "kafka-sasl": hexString(b.saslAddr),
		"native": fmt.Sprintf("%s%04x", hexString(native.Addr().String()), native.Port()),
	}}
}

func hexString(text string) string { return fmt.Sprintf("%04x%x", len(text), text) }

func (w *wire) connect(listener string) {
	conn := try(net.Dial("tcp", map[string]string{"open": w.NativeAddr, "sasl": w.nativeSASLAddr}[listener])).or(w.t)
	w.t.Cleanup(func() { _ = conn.Close() })
	fixture.Must(w.t, "set a deadline", conn.SetDeadline(time.Now().Add(2*time.Minute)))
	w.conn, w.greeted = conn, false
	try(io.WriteString(conn, magic)).or(w.t)
}

func (w *wire) send(frame string) {
	data := try(hex.DecodeString(fmt.Sprintf("%s%08x%s", frame[:headerDigits], (len(frame)-headerDigits)/2, frame[headerDigits:]))).or(w.t)
	try(w.conn.Write(data)).or(w.t)
}

func (w *wire) receive() (frame string) {
	if !w.greeted {
		if start := string(w.read(4)); start != magic {
			w.t.Fatalf("the broker began with %x", start)
		}
		w.greeted = true
	}
	header := w.read(10)
	return hex.EncodeToString(append(header[:6:6], w.read(binary.BigEndian.Uint32(header[6:]))...))
}

func (w *wire) read(sizeBytes uint32) []byte {
	data := make([]byte, sizeBytes)
	try(io.ReadFull(w.conn, data)).or(w.t)
	return data
}

func (w *wire) wantClosed() {
	if _, err := w.conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		w.t.Fatalf("got %v, want the connection closed", err)
	}
}

var (
	knownValue = regexp.MustCompile(`\{[\w-]+\}`)
	newValue   = regexp.MustCompile(`\{(\w+):(\d+)\}`)
)

func replay(b *broker, lines []string) {
	w := newWire(b)
	for _, line := range lines {
		verb, rest, _ := strings.Cut(line, " ")
		frame := knownValue.ReplaceAllStringFunc(strings.ReplaceAll(rest, " ", ""), func(name string) string { return w.values[name[1:len(name)-1]] })
		switch verb {
		case "#":
		case "connect":
			w.connect(rest)
		case "closed":
			w.wantClosed()
		case ">":
			w.send(frame)
		case "<":
			pattern := regexp.MustCompile("^" + newValue.ReplaceAllString(strings.ReplaceAll(frame, "*", "(?:..)*"), "(?P<$1>(?:..){$2})") + "$")
			got := w.receive()
			match := pattern.FindStringSubmatch(got)
			if match == nil {
				b.t.Fatalf("the answer has changed:\nline %s\nwant %s\n got %s", line, frame, got)
			}
			for i, name := range pattern.SubexpNames() {
				w.values[name] = match[i]
			}
		default:
			b.t.Fatalf("the transcript has the line %q", line)
		}
	}
}
