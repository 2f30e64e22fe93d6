package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

// none fills a cell that has no value.
const none = "-"

// harmful reports whether a terminal would act on r instead of showing it.
func harmful(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// printable replaces harmful characters, and bytes that are not UTF-8, with Go's escapes.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, harmful) {
		return text
	}
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if harmful(r) || r == utf8.RuneError && size == 1 {
			char = strings.Trim(strconv.QuoteToASCII(char), `"`)
		}
		safe.WriteString(char)
		text = text[size:]
	}
	return safe.String()
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

// output is a command's standard output. The first failed write is kept, and Flush returns it.
type output struct {
	*bufio.Writer
	line    bytes.Buffer
	encoder *json.Encoder
}

func newOutput(to io.Writer) *output {
	o := &output{Writer: bufio.NewWriterSize(to, 64<<10)}
	o.encoder = json.NewEncoder(&o.line)
	o.encoder.SetEscapeHTML(false)
	return o
}

// printf writes a line that is safe on a terminal, and returns the first failure so far.
func (o *output) printf(format string, args ...any) error {
	_, err := o.WriteString(printable(fmt.Sprintf(format, args...)) + "\n")
	return err
}

// json writes value on one line, and also escapes the harmful characters that JSON would allow.
func (o *output) json(value any) error {
	o.line.Reset()
	if err := o.encoder.Encode(value); err != nil {
		return err
	}
	rest := bytes.TrimSuffix(o.line.Bytes(), []byte("\n"))
	for i := bytes.IndexFunc(rest, harmful); i >= 0; i = bytes.IndexFunc(rest, harmful) {
		r, size := utf8.DecodeRune(rest[i:])
		_, _ = fmt.Fprintf(o, `%s\u%04x`, rest[:i], r)
		rest = rest[i+size:]
	}
	_, _ = o.Write(rest)
	return o.WriteByte('\n')
}

// table is text in columns. A nil row is an empty line, after which the columns start afresh.
type table [][]any

func (t *table) add(cells ...any) { *t = append(*t, cells) }

// report writes a command's whole result: as JSON if asked, and otherwise as text.
func report(cmd *cobra.Command, asJSON bool, result any, text table) error {
	out := newOutput(cmd.OutOrStdout())
	if asJSON {
		if err := out.json(result); err != nil {
			return err
		}
		return out.Flush()
	}
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range text {
		cells := make([]string, len(row))
		for i, value := range row {
			cells[i] = cell(value)
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush()
	return out.Flush()
}

func cell(value any) string {
	var text string
	switch v := value.(type) {
	case *int64:
		if v != nil {
			text = fmt.Sprint(*v)
		}
	case []int32:
		text = strings.Join(strings.Fields(strings.Trim(fmt.Sprint(v), "[]")), ",")
	default:
		text = printable(fmt.Sprint(v))
	}
	if text == "" {
		return none
	}
	return text
}

// counted returns "1 record" or "2 records".
func counted[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func addJSONFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON for scripts")
}
