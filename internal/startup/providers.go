package startup

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/penstock-broker/penstock/internal/config"
)

const (
	providersKey    = "config.providers"
	providerPackage = "org.apache.kafka.common.config.provider."

	fileProvider      = providerPackage + "FileConfigProvider"
	directoryProvider = providerPackage + "DirectoryConfigProvider"
	variableProvider  = providerPackage + "EnvVarConfigProvider"
)

// reference matches Kafka's ${PROVIDER:[PATH:]KEY}.
var reference = regexp.MustCompile(`\$\{([\w.-]+):(?:([^}]*?):)?([^}]*?)\}`)

// provider does the work of one of the three that come with Kafka.
type provider struct {
	class string
	// allowedPaths and allowedVariables allow everything if they are nil.
	allowedPaths     []string
	allowedVariables *regexp.Regexp
}

// fillReferences replaces each reference with what it leads to. One that leads nowhere
// is a fault, where Kafka would take its text for the password.
func (p *Plan) fillReferences(environ []string) {
	providers, sound := p.takeProviders()
	for _, name := range p.order {
		given, inForce := p.given[name]
		if !inForce || retired(name) || !reference.MatchString(given.text) {
			continue
		}
		var failure error
		text := reference.ReplaceAllStringFunc(given.text, func(whole string) string {
			parts := reference.FindStringSubmatch(whole)
			value, err := providers[parts[1]].get(parts[2], parts[3], environ)
			if err != nil && failure == nil {
				failure = err
			}
			return value
		})
		if failure == nil {
			p.given[name] = assignment{strings.TrimSpace(text), given.Source, true}
			continue
		}
		if delete(p.given, name); sound {
			p.fault(given.Source, "a ${...} in %s cannot be filled in: %v", name, failure)
		}
	}
}

// takeProviders removes the providers' own settings, for which the broker has no use.
func (p *Plan) takeProviders() (providers map[string]*provider, sound bool) {
	faults := len(p.Faults)
	take := func(name string) assignment {
		defer delete(p.given, name)
		return p.given[name]
	}
	providers = map[string]*provider{}
	list := take(providersKey)
	for _, name := range config.Items(list.text) {
		prefix := providersKey + "." + name + "."
		pr := &provider{class: take(prefix + "class").text}
		switch providers[name] = pr; pr.class {
		case fileProvider, directoryProvider:
			if paths := config.Items(take(prefix + "param.allowed.paths").text); len(paths) > 0 {
				pr.allowedPaths = paths
			}
		case variableProvider:
			if pattern := take(prefix + "param.allowlist.pattern"); pattern.text != "" {
				var err error
				if pr.allowedVariables, err = regexp.Compile("^(?:" + pattern.text + ")$"); err != nil {
					p.fault(pattern.Source, "%sparam.allowlist.pattern: %v", prefix, err)
				}
			}
		case "":
			p.fault(list.Source, "%s has %.100q, but %.100sclass is not set", providersKey, name, prefix)
		default:
			p.fault(list.Source, "%.100sclass must be %s, DirectoryConfigProvider or EnvVarConfigProvider, since no Java plug-in can be loaded", prefix, fileProvider)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.given)) {
		if strings.HasPrefix(name, providersKey+".") {
			if at := take(name).Source; len(p.Faults) == faults {
				p.fault(at, "%.200q is not a setting of any provider in %s", name, providersKey)
			}
		}
	}
	return providers, len(p.Faults) == 0 // an earlier fault may be why a provider is missing
}

// get names a path or key only once a provider has shown that the reference is not part of a password.
func (pr *provider) get(path, key string, environ []string) (string, error) {
	if pr == nil {
		return "", errors.New("its provider is not in " + providersKey)
	}
	if pr.class == variableProvider {
		if pr.allowedVariables != nil && !pr.allowedVariables.MatchString(key) {
			return "", fmt.Errorf("the variable %q is outside the provider's allowlist.pattern", key)
		}
		if value, found := lookUp(environ, key); found {
			return value, nil
		}
		return "", fmt.Errorf("the variable %q is not set", key)
	}
	if pr.class == directoryProvider {
		if !filepath.IsLocal(key) {
			return "", fmt.Errorf("%q is not the name of a file in %q", key, path)
		}
		path = filepath.Join(path, key)
	}
	within := func(allowed string) bool {
		rest, err := filepath.Rel(allowed, path)
		return err == nil && filepath.IsLocal(rest)
	}
	if pr.allowedPaths != nil && !slices.ContainsFunc(pr.allowedPaths, within) {
		return "", fmt.Errorf("%q is outside the provider's allowed.paths", path)
	}
	text, err := readText(path)
	if err != nil {
		return "", fmt.Errorf("%q %w", path, err)
	}
	if pr.class == directoryProvider {
		return strings.TrimRight(text, "\r\n"), nil
	}
	return propertyIn(text, path, key)
}

func propertyIn(text, path, key string) (string, error) {
	for _, entry := range slices.Backward(parseProperties(text)) {
		if entry.key != key {
			continue
		}
		if entry.err == nil && strings.ContainsRune(entry.value, unicode.ReplacementChar) {
			entry.err = errors.New("the value is not UTF-8; save the file as UTF-8")
		}
		if entry.err != nil {
			return "", fmt.Errorf("%s:%d: %w", path, entry.line, entry.err)
		}
		return entry.value, nil
	}
	return "", fmt.Errorf("%q has no key %q", path, key)
}
