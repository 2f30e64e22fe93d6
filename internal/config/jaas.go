package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	jaasName    = "sasl.jaas.config"
	plainModule = "org.apache.kafka.common.security.plain.PlainLoginModule"
	scramModule = "org.apache.kafka.common.security.scram.ScramLoginModule"
)

// login is the value of a JAAS setting. No error here repeats any of it.
type login struct {
	module  string
	options map[string]string
}

var (
	jaasToken  = regexp.MustCompile(`^(?:\s+|//[^\n]*|/\*(?s:.*?)\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[=;]|[^\s=;"'\x{201c}\x{201d}]+))`)
	jaasEscape = regexp.MustCompile(`\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)

	errJAASForm = errors.New(`it must be MODULE required NAME="VALUE" ...; with one semicolon, at the end. In a file, end each of its other lines with \`)
)

func parseJAAS(text string) (login, error) {
	var tokens []string
	for text != "" {
		found := jaasToken.FindStringSubmatch(text)
		if found == nil {
			return login{}, errors.New("it has a quote that is not closed, or is not a straight one")
		}
		if text = text[len(found[0]):]; found[1] != "" {
			tokens = append(tokens, found[1])
		}
	}
	if len(tokens) < 3 || len(tokens)%3 != 0 || slices.Index(tokens, ";") != len(tokens)-1 ||
		!oneOf("required", "requisite", "sufficient", "optional").allows(strings.ToLower(tokens[1])) {
		return login{}, errJAASForm
	}
	l := login{module: tokens[0], options: map[string]string{}}
	for option := range slices.Chunk(tokens[2:len(tokens)-1], 3) {
		if option[0] == "=" || option[1] != "=" || option[2] == "=" {
			return login{}, errJAASForm
		}
		l.options[unquoteJAAS(option[0])] = unquoteJAAS(option[2])
	}
	return l, nil
}

// unquoteJAAS follows java.io.StreamTokenizer, with which Kafka reads these.
func unquoteJAAS(token string) string {
	if token[0] != '"' && token[0] != '\'' {
		return token
	}
	return jaasEscape.ReplaceAllStringFunc(token[1:len(token)-1], func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
			return "\a\b\f\n\r\t\v"[i : i+1]
		}
		return escape[1:]
	})
}

// users returns the passwords of the user_NAME options. The others are what a Kafka broker shows its peers.
func (l login) users() map[string]string {
	users := map[string]string{}
	for option, password := range l.options {
		if user, found := strings.CutPrefix(option, "user_"); found {
			users[user] = password
		}
	}
	return users
}

// checkLoginFor takes a mechanism in lower case, or none for a setting that names none.
func checkLoginFor(mechanism string) func(string) error {
	return func(text string) error {
		l, err := parseJAAS(text)
		switch {
		case err != nil:
			return err
		case l.module != plainModule && l.module != scramModule:
			return fmt.Errorf("its module must be %s or %s; there is no Kerberos or OAuth, and no Java plug-in can be loaded", plainModule, scramModule)
		case mechanism != "plain" && len(l.users()) > 0:
			return fmt.Errorf("user_NAME options count only in %sNAME.plain.%s", ListenerPrefix, jaasName)
		case mechanism == "plain" && l.module != plainModule:
			return fmt.Errorf("its module must be %s", plainModule)
		}
		for user, password := range l.users() {
			if user == "" || password == "" {
				return errors.New("each user_NAME option needs a name and a password")
			}
		}
		return nil
	}
}
