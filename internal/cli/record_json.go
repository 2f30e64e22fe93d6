package cli

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/penstock-broker/penstock/codec/batch"
)

// recordJSON is a record as scripts get it. Topic and Partition are left out where a file is read.
type recordJSON struct {
	Topic     string       `json:"topic,omitempty"`
	Partition *int32       `json:"partition,omitempty"`
	Offset    int64        `json:"offset"`
	Timestamp *int64       `json:"timestamp"`
	Key       any          `json:"key"`
	Value     any          `json:"value"`
	Headers   []headerJSON `json:"headers"`
}

type headerJSON struct {
	Key   any `json:"key"`
	Value any `json:"value"`
}

// missing is the Value of a record whose JSON has none, which differs from null.
type missing struct{}

// maxTimestampMillis is the last that fits 64 bits of nanoseconds, in the year 2262.
const maxTimestampMillis = math.MaxInt64 / 1_000_000

func toJSON(r *batch.Record) recordJSON {
	j := recordJSON{
		Offset: r.Offset, Timestamp: unlessNegative(r.Timestamp), Key: bytesToJSON(r.Key), Value: bytesToJSON(r.Value),
		Headers: make([]headerJSON, len(r.Headers)),
	}
	for i, h := range r.Headers {
		j.Headers[i] = headerJSON{bytesToJSON(append([]byte{}, h.Key...)), bytesToJSON(h.Value)}
	}
	return j
}

func unlessNegative(n int64) *int64 {
	if n < 0 {
		return nil
	}
	return &n
}

// bytesToJSON gives null, a string, or for bytes that are not UTF-8 {"base64": "..."}.
func bytesToJSON(data []byte) any {
	switch {
	case data == nil:
		return nil
	case utf8.Valid(data):
		return string(data)
	}
	return map[string][]byte{"base64": data}
}

func bytesFromJSON(field string, value any) ([]byte, error) {
	switch v := value.(type) {
	case nil:
		return nil, nil
	case string:
		return []byte(v), nil
	case missing:
		return nil, fmt.Errorf("%q is missing", field)
	case map[string]any:
		if text, ok := v["base64"].(string); ok && len(v) == 1 {
			data, err := base64.StdEncoding.DecodeString(text)
			if err != nil {
				return nil, fmt.Errorf("%q has %w", field, err)
			}
			return data, nil
		}
	}
	return nil, fmt.Errorf(`%q must be a string, null or {"base64": "..."}`, field)
}

// fromJSON reads what toJSON writes. A record without a timestamp gets -1.
func fromJSON(line []byte) (batch.Record, error) {
	j, err := decodeRecordJSON(line)
	if err != nil {
		return batch.Record{}, err
	}
	r := batch.Record{Timestamp: -1}
	if j.Timestamp != nil {
		if r.Timestamp = *j.Timestamp; r.Timestamp < 0 || r.Timestamp > maxTimestampMillis {
			return r, fmt.Errorf(`"timestamp" is %d, which is not a time in Unix milliseconds`, r.Timestamp)
		}
	}
	read := func(field string, value any) (data []byte) {
		if err == nil {
			data, err = bytesFromJSON(field, value)
		}
		return data
	}
	r.Key, r.Value = read("key", j.Key), read("value", j.Value)
	for _, h := range j.Headers {
		if h.Key == nil {
			h.Key = missing{}
		}
		r.Headers = append(r.Headers, batch.Header{Key: read("headers.key", h.Key), Value: read("headers.value", h.Value)})
	}
	return r, err
}

func decodeRecordJSON(line []byte) (recordJSON, error) {
	j := recordJSON{Value: missing{}}
	// The decoder would silently replace such bytes.
	if !utf8.Valid(line) {
		return j, errors.New("it is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&j)
	switch mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); {
	case ok && mismatch.Field == "":
		return j, errors.New("it is not a JSON object")
	case ok:
		return j, fmt.Errorf("%q cannot be a JSON %s", mismatch.Field, mismatch.Value)
	case err != nil:
		return j, errors.New(strings.TrimPrefix(err.Error(), "json: "))
	case len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0:
		return j, errors.New("more follows the JSON object")
	}
	return j, nil
}
