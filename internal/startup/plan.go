// Package startup works out how to run a broker from its flags, PENSTOCK_*
// variables and configuration file, which may be one written for Apache Kafka.
package startup

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/server"
)

const maxReactors = 1024

// Plan is a broker's configuration. With any Faults, only the remarks are to be relied on.
type Plan struct {
	File            string // empty for none
	Options         server.Options
	Settings        *config.Broker
	Ports           []server.Port
	Faults, Notices []Remark
	Values          []Value

	ownKeys    []string
	given      map[string]assignment
	passedOver []string // the names that are ignored unread
	order      []string // the names in given, as they were first met
}

// Load reads the flags, which have been parsed, the variables and the file. It finds every fault that it can, and changes nothing.
func (f *Flags) Load(environ []string) *Plan {
	p := &Plan{File: f.file, given: map[string]assignment{}}
	for _, o := range f.all() {
		p.ownKeys = append(p.ownKeys, o.key)
	}
	if !f.set.Lookup("config").Changed {
		p.File, _ = lookUp(environ, fileVariable)
	}
	if p.File != "" {
		p.readFile(p.File)
	}
	p.readVariables(environ)
	p.readFlags(f)

	p.fillReferences(environ)
	p.requireSuccessors()
	p.settleListeners()
	p.mapQuorum()
	p.mapDirectories()
	p.fillOptions(f)
	p.checkOptions()
	p.readPeers(f.peers)
	p.readFirstPassword(environ)
	p.readSettings()
	if len(p.Faults) == 0 {
		p.layOut()
	}
	if len(p.Faults) == 0 {
		p.listValues(f.all())
	}
	return p
}

// fillOptions gives each flag the value that won.
func (p *Plan) fillOptions(f *Flags) {
	for _, o := range f.all() {
		if given, isGiven := p.given[o.key]; isGiven && (!o.Changed || given.text != o.text()) {
			if want, ok := o.assign(given.text); !ok {
				p.fault(given.Source, "invalid value %s for %s: %s", given.quoted(), given.spell(o.key), want)
			}
		}
	}
	p.Options = f.options
	p.Options.KafkaListen, p.Options.NativeAdvertise = strings.Join(f.kafkaListen, ","), strings.Join(f.nativeAdvertise, ",")
	p.Options.NativeIsDefault = p.given[nativeListenKey].Kind == Default
}

// Err returns the first fault as one line, or nil.
func (p *Plan) Err() error {
	switch len(p.Faults) {
	case 0:
		return nil
	case 1:
		return errors.New(p.Faults[0].String())
	default:
		return fmt.Errorf("%s (and %d more, which 'penstock config check' lists)", p.Faults[0], len(p.Faults)-1)
	}
}

// overridden reports whether a flag's own key was given at least as strongly as a setting of Kafka's.
func (p *Plan) overridden(key string, kafkas Source) bool {
	own, isGiven := p.given[key]
	return isGiven && own.Kind >= kafkas.Kind
}

// derive gives a flag the value that a setting of Kafka's implies.
func (p *Plan) derive(key, text string, from Source) {
	if !p.overridden(key, from) {
		p.given[key] = assignment{text: text, Source: from}
	}
}

var windowsPath = regexp.MustCompile(`^[A-Za-z]:`)

func (p *Plan) mapDirectories() {
	key := "log.dirs"
	if p.given[key].text == "" {
		key = "log.dir"
	}
	switch given, dirs := p.given[key], config.Items(p.given[key].text); {
	case len(dirs) == 0 || p.overridden(dataDirKey, given.Source):
	case len(dirs) > 1:
		p.fault(given.Source, "%s has %d directories, but a broker has one; name one, and join several disks under it with RAID or LVM", key, len(dirs))
	case windowsPath.MatchString(dirs[0]):
		p.fault(given.Source, "%s is a Windows path; name a directory of this machine", key)
	default:
		p.derive(dataDirKey, dirs[0], given.via(key))
	}
	if apart := p.given["metadata.log.dir"]; apart.text != "" && filepath.Clean(apart.text) != filepath.Clean(p.given[dataDirKey].text) {
		p.notice(apart.Source, "metadata.log.dir is not used: the metadata is kept in the data directory")
	}
}

func (p *Plan) checkOptions() {
	o := &p.Options
	complain := func(key, format string, args ...any) {
		at := p.given[key].Source
		name := at.spell(key)
		if at.Kind != File {
			at.Where = "" // the name says it
		}
		p.fault(at, "%s %s", name, fmt.Sprintf(format, args...))
	}
	if o.Reactors < 1 || o.Reactors > maxReactors {
		complain("penstock.reactors", "is %d and must be from 1 to %d", o.Reactors, maxReactors)
	}
	if err := o.IO.Check(); err != nil {
		complain("penstock.io", "%v", err)
	}
	if o.BusyPoll < 0 {
		complain("penstock.busy.poll", "is %v and cannot be negative", o.BusyPoll)
	}
	for _, key := range p.ownKeys {
		if strings.Contains(p.given[key].text, "-----BEGIN") {
			complain(key, "must be a path, not PEM text")
		}
	}
	if err := datadir.CheckApartFromKafka(o.DataDir); err != nil {
		p.fault(p.given[dataDirKey].Source, "%v", err)
	}
	if o.DataDir == "" {
		complain(dataDirKey, "is empty")
	} else if strings.HasPrefix(o.DataDir, "~") {
		complain(dataDirKey, "begins with ~, which only a shell expands; give the full path")
	}
}

// readSettings hands on what is left of Kafka's settings.
func (p *Plan) readSettings() {
	p.Options.Settings = map[string]string{}
	for _, name := range p.order {
		given, inForce := p.given[name]
		var err error
		switch {
		case !inForce || slices.Contains(p.ownKeys, name):
		case slices.Contains(config.Placing, name):
		case retired(name):
			p.passedOver = append(p.passedOver, name)
		default:
			err = config.Check(name, given.text)
			p.Options.Settings[name] = given.text
		}
		if p.isQuotedSecret(name) {
			p.notice(given.Source, quotedSecret, name)
		}
		if err != nil && given.referred && !config.Secret(name) {
			p.fault(given.Source, "what its reference leads to is not a value for %s", name)
		} else if err != nil {
			p.fault(given.Source, "%v", err)
		}
	}
}

const quotedSecret = "%s is in quotes; as in Kafka, they are part of it"

func (p *Plan) isQuotedSecret(name string) bool {
	return config.Secret(name) && inQuotes.MatchString(p.given[name].text)
}

// layOut does all that a start does before it binds a port.
func (p *Plan) layOut() {
	layout, err := p.Options.Layout()
	if err == nil {
		p.Settings, p.Ports = layout.Settings, layout.Ports
		err = layout.Check()
	}
	if err != nil {
		message := p.respell(err.Error())
		// A start that fails logs no notices, and this one is the likely cause.
		if i := slices.IndexFunc(p.order, p.isQuotedSecret); i >= 0 && strings.Contains(message, "password") {
			message += fmt.Sprintf(" ("+quotedSecret+")", p.order[i])
		}
		p.fault(Source{}, "%s", message)
		return
	}
	if ignored := slices.Concat(p.Settings.Ignored, p.passedOver); len(ignored) > 0 {
		slices.Sort(ignored)
		p.notice(Source{}, "these settings tune the JVM, ZooKeeper or something else that Penstock does not have, and are ignored: %s", strings.Join(ignored, ", "))
	}
	for _, notice := range layout.Notices {
		p.notice(Source{}, "%s", p.respell(notice))
	}
	p.noteUnreachable(layout)
	if len(p.Options.Cluster.Voters) > 0 {
		return
	}
	for _, name := range []string{"default.replication.factor", "offsets.topic.replication.factor", "transaction.state.log.replication.factor"} {
		if given := p.given[name]; given.text != "" && given.text != "1" {
			p.notice(given.Source, "%s is %s, but this broker runs alone and cannot create a topic with that many replicas", name, given.text)
		}
	}
}

var flagName = regexp.MustCompile(`--[a-z][a-z-]*[a-z]`)

// respell names each flag in a message as it was given, or else as it would be in the file if there is one.
func (p *Plan) respell(message string) string {
	return flagName.ReplaceAllStringFunc(message, func(flag string) string {
		key := ownPrefix + strings.ReplaceAll(flag[len("--"):], "-", ".")
		if given, isGiven := p.given[key]; isGiven {
			return given.spell(key)
		}
		if p.File != "" && slices.Contains(p.ownKeys, key) {
			return key
		}
		return flag
	})
}
