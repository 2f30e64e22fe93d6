package auth

import (
	"encoding/asn1"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// attributeNames are the ones that Java prints by name. Others go by number, with their value in hexadecimal.
var attributeNames = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// The suffix makes encoding/asn1 read a SET.
type attributeSET []attribute

// distinguishedName prints a subject as Java's X500Principal does, since ACLs brought from Kafka name it so.
func distinguishedName(rawSubject []byte) (string, error) {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(rawSubject, &sets); err != nil {
		return "", fmt.Errorf("the subject of the client's certificate cannot be read: %w", err)
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		printed := make([]string, len(set))
		for i := range set {
			printed[i] = set[i].String()
		}
		parts = append(parts, strings.Join(printed, "+"))
	}
	return strings.Join(parts, ","), nil
}

func (a *attribute) String() string {
	name, named := attributeNames[a.Type.String()]
	if !named {
		name = a.Type.String()
	}
	var text string
	if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); err != nil || !named {
		return name + "=#" + hex.EncodeToString(a.Value.FullBytes)
	}
	var escaped strings.Builder
	lead, trail := len(text)-len(strings.TrimLeft(text, " \r")), len(strings.TrimRight(text, " \r"))
	for i, c := range []byte(text) {
		if c == 0 {
			escaped.WriteString(`\00`)
			continue
		}
		if i < lead || i >= trail || strings.IndexByte(`,=+<>#;"\`, c) >= 0 {
			escaped.WriteByte('\\')
		}
		escaped.WriteByte(c)
	}
	return name + "=" + escaped.String()
}

// PrincipalRules are Kafka's ssl.principal.mapping.rules. With none, the user is the whole subject.
type PrincipalRules []principalRule

type principalRule struct {
	// whole decides whether the rule applies, and pattern then replaces. Both are nil for DEFAULT.
	whole, pattern *regexp.Regexp
	replacement    string
	fold           string // L, U or empty
}

var (
	ruleSyntax    = regexp.MustCompile(`^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)`)
	replaceSyntax = regexp.MustCompile(`\\.|\$\d|\$\{\w+\}|\$`)
)

// ParsePrincipalRules reads a list of DEFAULT and RULE:pattern/replacement/[L|U].
func ParsePrincipalRules(text string) (rules PrincipalRules, err error) {
	for rest := text; strings.TrimSpace(rest) != ""; {
		found := ruleSyntax.FindStringSubmatch(rest)
		if found == nil {
			return nil, fmt.Errorf("%.100q is neither DEFAULT nor RULE:pattern/replacement/[L|U]", strings.TrimSpace(rest))
		}
		rest = rest[len(found[0]):]
		rule := principalRule{fold: found[3]}
		if strings.HasPrefix(strings.TrimSpace(found[0]), "RULE:") {
			if rule.pattern, err = regexp.Compile(found[1]); err != nil {
				return nil, fmt.Errorf("the pattern %.100q is not RE2 syntax, which has no look-around or back-references: %w", found[1], err)
			}
			if rule.whole, err = regexp.Compile(`^(?:` + found[1] + `)$`); err != nil {
				return nil, fmt.Errorf("the pattern %.100q: %w", found[1], err)
			}
			rule.replacement = goReplacement(found[2], rule.pattern.NumSubexp())
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// goReplacement translates from Java, where $1x is the first group and an x. As in Kafka, a group that the pattern lacks stands for itself.
func goReplacement(java string, groups int) string {
	return replaceSyntax.ReplaceAllStringFunc(java, func(token string) string {
		switch {
		case token[0] == '\\':
			return strings.ReplaceAll(token[1:], "$", "$$")
		case len(token) == 2 && int(token[1]-'0') <= groups:
			return "${" + token[1:] + "}"
		case len(token) > 2:
			return token
		default:
			return "$" + token
		}
	})
}

func (rules PrincipalRules) apply(subject string) (string, error) {
	if len(rules) == 0 {
		return subject, nil
	}
	for _, rule := range rules {
		if rule.pattern == nil {
			return subject, nil
		}
		if !rule.whole.MatchString(subject) {
			continue
		}
		switch user := rule.pattern.ReplaceAllString(subject, rule.replacement); rule.fold {
		case "L":
			return strings.ToLower(user), nil
		case "U":
			return strings.ToUpper(user), nil
		default:
			return user, nil
		}
	}
	return "", fmt.Errorf("no rule of ssl.principal.mapping.rules applies to the certificate of %.200q", subject)
}
