package cli

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/penstock-broker/penstock/codec/batch"
)

func TestAnyRecordSurvivesJSONAndPrintsHarmlessly(t *testing.T) {
	present := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }))
	nullable := rapid.OneOf(rapid.Just([]byte(nil)), present)
	rapid.Check(t, func(t *rapid.T) {
		r := batch.Record{
			Timestamp: rapid.Int64Range(-1, maxTimestampMillis).Draw(t, "timestamp"), Key: nullable.Draw(t, "key"), Value: nullable.Draw(t, "value"),
		}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			r.Headers = append(r.Headers, batch.Header{Key: present.Draw(t, "header key"), Value: nullable.Draw(t, "header value")})
		}
		var printed bytes.Buffer
		out := newOutput(&printed)
		if out.json(toJSON(&r)) != nil || out.printf("%s", r.Value) != nil || out.Flush() != nil {
			t.Fatal("cannot print")
		}
		line, text, _ := strings.Cut(strings.TrimSuffix(printed.String(), "\n"), "\n")
		if !utf8.ValidString(line+text) || strings.ContainsFunc(line+text, harmful) {
			t.Fatalf("printed %q", printed.String())
		}
		if got, err := fromJSON([]byte(line)); err != nil || !reflect.DeepEqual(got, r) {
			t.Fatalf("%s reads back as %#v, %v", line, got, err)
		}
	})
}

func TestBadJSONNamesItsFault(t *testing.T) {
	for line, want := range map[string]string{
		`{"key":"k"}`:                 `"value" is missing`,
		`null`:                        `"value" is missing`,
		`{"value":5}`:                 `"value" must be a string`,
		`{"value":{"id":5}}`:          `"value" must be a string`,
		`{"value":{"base64":"?"}}`:    `illegal base64`,
		`{"value":"","headers":[{}]}`: `"headers.key" is missing`,
		`{"value":"","headers":{}}`:   `"headers" cannot be a JSON object`,
		`{"value":"","timestamp":1700000000000000}`: `not a time in Unix milliseconds`,
		`{"value":"a"}{"value":"b"}`:                `more follows`,
		`[{"value":"a"}]`:                           `not a JSON object`,
		`{"value":"a"`:                              `unexpected EOF`,
		"{\"value\":\"caf\xe9\"}":                   `not UTF-8`,
	} {
		if _, err := fromJSON([]byte(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %s", line, err, want)
		}
	}
}
