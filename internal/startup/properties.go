package startup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"unicode/utf16"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxFileBytes is a hundred times Kafka's sample file.
	maxFileBytes = 1 << 20
	blanks       = " \t\f"
)

// property is one entry of a file in the format of java.util.Properties.
// The libraries for that format keep no line numbers.
type property struct {
	key, value string
	line       int // where it begins
	err        error
}

// readText returns a file that is in UTF-8, or in UTF-16 with a byte-order mark. An error reads on from the file's name.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", unreadable(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), maxFileBytes+1))
	switch {
	case err != nil:
		return "", unreadable(err)
	case len(text) > maxFileBytes:
		return "", errors.New("is larger than 1 MiB")
	case strings.Contains(string(text), "\x00"):
		return "", errors.New("has NUL bytes, as UTF-16 without a byte-order mark does; save it as UTF-8")
	}
	return string(text), nil
}

func unreadable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot be read: %w", err)
}

func parseProperties(text string) (all []property) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i := 0; i < len(lines); i++ {
		// Files that were joined have a byte-order mark where each began.
		line := strings.TrimLeft(lines[i], blanks+"\ufeff")
		if line == "" || line == `\` || line[0] == '#' || line[0] == '!' {
			continue
		}
		p := property{line: i + 1}
		var entry strings.Builder
		for continues(line) {
			entry.WriteString(line[:len(line)-1])
			if line = ""; i+1 < len(lines) {
				i++
				line = strings.TrimLeft(lines[i], blanks)
			}
		}
		entry.WriteString(line)
		key, value := splitEntry(entry.String())
		if p.key, p.err = unescape(key); p.err == nil {
			p.value, p.err = unescape(value)
		}
		all = append(all, p)
	}
	return all
}

// continues reports whether a line ends in a backslash that is not itself escaped.
func continues(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func splitEntry(entry string) (key, value string) {
	end := 0
	for ; end < len(entry) && strings.IndexByte(blanks+"=:", entry[end]) < 0; end++ {
		if entry[end] == '\\' {
			end++
		}
	}
	value = strings.TrimLeft(entry[end:], blanks)
	if value != "" && (value[0] == '=' || value[0] == ':') {
		value = strings.TrimLeft(value[1:], blanks)
	}
	return entry[:end], value
}

var escapes = map[rune]rune{'t': '\t', 'n': '\n', 'r': '\r', 'f': '\f'}

func unescape(text string) (string, error) {
	var units []uint16 // two \u escapes may make one character
	for rest := []rune(text); len(rest) > 0; rest = rest[1:] {
		char := rest[0]
		if char == '\\' && len(rest) > 1 {
			rest = rest[1:]
			if char = rest[0]; char == 'u' {
				digits := string(rest[1:min(5, len(rest))])
				unit, err := strconv.ParseUint(digits, 16, 16)
				if err != nil || len(digits) != 4 {
					return "", errors.New(`\u must be followed by four hexadecimal digits; a backslash is written \\`)
				}
				units, rest = append(units, uint16(unit)), rest[4:]
				continue
			}
			if control, ok := escapes[char]; ok {
				char = control
			}
		}
		units = utf16.AppendRune(units, char)
	}
	return string(utf16.Decode(units)), nil
}
