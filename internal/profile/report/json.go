package report

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"time"
	"unicode/utf16"
)

// WriteJSON writes the report as one JSON object in ASCII. Times are rounded to
// the resolution, and are 0 below it.
func WriteJSON(w io.Writer, r *Report) error {
	r = r.sorted()
	r.round()
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	// JSON may carry bidi marks and C1 controls as they are, and a terminal obeys them.
	ascii := make([]byte, 0, len(encoded)+1)
	for _, char := range string(encoded) {
		if char < 0x7f {
			ascii = append(ascii, byte(char))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, char) {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	_, err = w.Write(append(ascii, '\n'))
	return err
}

func (r *Report) round() {
	single, mean := stepOf(r.Method.Resolution), stepOf(r.Method.MeanResolution)
	r.Method.Resolution, r.Method.MeanResolution = time.Duration(single), time.Duration(mean)
	mean.roundAll(&r.Method.ProbeCost)
	r.Method.SyscallShare = math.Round(r.Method.SyscallShare*1e4) / 1e4

	for i := range r.Operations {
		op := &r.Operations[i]
		op.Total.round(single)
		for j := range op.Stages {
			op.Stages[j].round(single)
		}
	}
	for i := range r.Overhead {
		o := &r.Overhead[i]
		mean.roundAll(&o.Decode, &o.Encode, &o.Work)
		o.FramingBytes, o.RecordBytes = math.Round(o.FramingBytes), math.Round(o.RecordBytes)
	}
	for i := range r.Reactors {
		reactor := &r.Reactors[i]
		single.roundAll(&reactor.Busy)
		for _, part := range reactor.parts() {
			if spent := *part; spent != nil {
				single.roundAll(&spent.Sum, &spent.Max)
			}
		}
		for j := range reactor.Calls {
			single.roundAll(&reactor.Calls[j].Sum, &reactor.Calls[j].Max)
		}
	}
	for i := range r.Slow.Requests {
		request := &r.Slow.Requests[i]
		single.roundAll(&request.At, &request.Total)
		single.roundAll(request.Kernel.parts()...)
		for j := range request.Stages {
			single.roundAll(&request.Stages[j].Time)
		}
	}
}

func (l *Latency) round(s step) { s.roundAll(&l.Sum, &l.P50, &l.P99, &l.P999, &l.Max) }

func (s step) roundAll(times ...*time.Duration) {
	for _, d := range times {
		*d = s.round(*d)
	}
}
