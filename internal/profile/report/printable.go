package report

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxNameRunes keeps a client from filling the screen with its id.
const maxNameRunes = 64

// printable spells out what could steer a terminal, reorder a line or not be seen.
func printable(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch invalid := r == utf8.RuneError && size == 1; {
		case invalid || r < utf8.RuneSelf && !unicode.IsPrint(r):
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case unicode.IsPrint(r) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector):
			out.WriteRune(r)
		case r > 0xffff:
			fmt.Fprintf(&out, `\U%08x`, r)
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
		text = text[size:]
	}
	return out.String()
}

var quoting = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// quoted is for a name that a client chose. It cannot pass for the text around it.
func quoted(name string) string {
	runes := 0
	for at := range name {
		if runes++; runes > maxNameRunes {
			return quoted(name[:at]) + "…"
		}
	}
	return `"` + printable(quoting.Replace(name)) + `"`
}

func printableLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, printable(strings.TrimSuffix(line, "\n")))
	}
	return lines
}
