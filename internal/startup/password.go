package startup

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// ReadPassword returns the one line of a file that is not blank. An error repeats neither the content nor the path, which may be the password itself.
func ReadPassword(path string) (string, error) {
	text, err := readText(path)
	if err == nil {
		lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' })
		text = strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" }), "\n")
		err = checkPassword(text)
	}
	if err != nil {
		return "", fmt.Errorf("the password file %w", err)
	}
	return text, nil
}

// checkPassword refuses what its writer could not see, and so would not type when signing in.
func checkPassword(text string) error {
	switch {
	case text == "":
		return errors.New("is empty")
	case strings.ContainsAny(text, "\r\n"):
		return errors.New("has more than one line")
	case strings.ContainsRune(text, unicode.ReplacementChar):
		return errors.New("is not UTF-8; save it as UTF-8")
	case strings.TrimSpace(text) != text:
		return errors.New("begins or ends with a space; remove it")
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return errors.New("has an invisible character")
	}
	return nil
}

func (p *Plan) readFirstPassword(environ []string) {
	file := p.given[passwordFileKey]
	password, _ := lookUp(environ, passwordVariable)
	var err error
	switch {
	case password != "" && file.text != "" && file.Kind == Variable:
		p.fault(file.Source, "%s is set too; keep one", passwordVariable)
	case password != "" && (file.text == "" || file.Kind < Variable):
		// A secret that was made with echo ends in a line break.
		password = strings.TrimRight(password, "\r\n")
		if err = checkPassword(password); err != nil {
			p.fault(Source{}, "%s %v", passwordVariable, err)
		}
	case file.text != "":
		if password, err = ReadPassword(file.text); err != nil {
			p.fault(file.Source, "%v", err)
		}
	}
	p.Options.FirstUser.Password = password
}
