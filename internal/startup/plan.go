// Package startup works out how to run a broker from its flags, PENSTOCK_*
// variables and configuration file, which may be one written for Apache Kafka.
package startup

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/server"
)

const maxReactors = 1024

// Plan is a broker's configuration. With any Faults, only the remarks are to be relied on.
type Plan struct {
	File            string // empty for none
	Options         server.Options
	Settings        *config.Broker
	Faults, Notices []Remark
	Values          []Value

	ownKeys []string
	given   map[string]assignment
	order   []string // the names in given, as they were first met
}

// Load reads the flags, which have been parsed, the variables and the file. It finds every fault that it can, and changes nothing.
func (f *Flags) Load(environ []string) *Plan {
	p := &Plan{File: f.file, given: map[string]assignment{}}
	for _, o := range f.all() {
		p.ownKeys = append(p.ownKeys, o.key)
	}
	if !f.set.Lookup("config").Changed {
		p.File = lookUp(environ, fileVariable)
	}
	if p.File != "" {
		p.readFile(p.File)
	}
	p.readVariables(environ)
	p.readFlags(f)

	p.requireSuccessors()
	p.mapQuorum(p.mapListeners())
	p.mapDirectories()
	for _, o := range f.all() {
		if given, isGiven := p.given[o.key]; isGiven && !o.Changed {
			if want, ok := o.assign(given.text); !ok {
				p.fault(given.Source, "invalid value %.100q for %s: %s", given.text, given.spell(o.key), want)
			}
		}
	}
	p.Options = f.options
	p.checkOptions()
	p.readPeers(f.peers)
	p.readSettings()
	if len(p.Faults) == 0 {
		p.noteUnreachable()
		p.listValues(f.all())
	}
	return p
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
		p.given[key] = assignment{text, from}
	}
}

var windowsPath = regexp.MustCompile(`^[A-Za-z]:`)

func (p *Plan) mapDirectories() {
	key := "log.dirs"
	if p.given[key].text == "" {
		key = "log.dir"
	}
	switch given, dirs := p.given[key], items(p.given[key].text); {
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
	if o.DataDir == "" {
		complain(dataDirKey, "is empty")
	} else if strings.HasPrefix(o.DataDir, "~") {
		complain(dataDirKey, "begins with ~, which only a shell expands; give the full path")
	}
	for _, port := range []struct {
		key       string
		addresses []string
		optional  bool
	}{
		{kafkaListenKey, []string{o.KafkaListen}, false},
		{adminListenKey, []string{o.AdminListen}, false},
		{nativeListenKey, o.NativeListen, true},
		{nativeAdvertiseKey, []string{o.NativeAdvertise}, true},
		{clusterListenKey, []string{o.Cluster.Listen}, true},
		{clusterAdvertiseKey, []string{o.Cluster.Advertise}, true},
	} {
		for _, address := range port.addresses {
			if address == "" && port.optional || port.key == nativeListenKey && strings.HasPrefix(address, "unix:") {
				continue
			}
			told := port.key == nativeAdvertiseKey || port.key == clusterAdvertiseKey
			if host, number, err := splitAddress(address); err != nil || told && (host == "" || number == "0") {
				complain(port.key, "%.100q is not HOST:PORT", address)
			}
		}
	}
}

// readSettings hands on what is left of Kafka's settings.
func (p *Plan) readSettings() {
	p.Options.Settings = map[string]string{}
	var passedOver []string
	for _, name := range p.order {
		given, inForce := p.given[name]
		var err error
		switch {
		case !inForce || slices.Contains(p.ownKeys, name):
		case name == "listener.security.protocol.map":
			err = config.Check(name, strings.ToUpper(strings.ReplaceAll(given.text, " ", "")))
		case slices.Contains(config.Placing, name):
		case retired(name):
			passedOver = append(passedOver, name)
		default:
			err = config.Check(name, given.text)
			p.Options.Settings[name] = given.text
		}
		if err != nil {
			p.fault(given.Source, "%v", err)
		}
	}
	if len(passedOver) > 0 {
		p.notice(Source{}, "these settings are for ZooKeeper, a Java plug-in or an older Kafka, and are ignored: %s", strings.Join(passedOver, ", "))
	}
	if len(p.Faults) > 0 {
		return
	}
	var err error
	if voters := len(p.Options.Cluster.Voters); voters > 0 {
		p.Settings, err = config.ParseForCluster(p.Options.Settings, voters)
	} else {
		p.Settings, err = config.Parse(p.Options.Settings)
	}
	if err != nil {
		p.fault(Source{}, "%v", err)
	}
}

// noteUnreachable points out what starts well and then fails its clients.
func (p *Plan) noteUnreachable() {
	o, s := &p.Options, p.Settings
	if told := s.AdvertisedListener; told != nil && p.given[kafkaListenKey].Kind == Default && !OnLoopback(listener{host: told.Host}.address()) {
		at := p.given["advertised.listeners"].Source
		p.notice(at, "clients are sent to %s, but the Kafka port is on loopback; set %s=%s to open it", told.Host, at.spell("listeners"), kafkaDefaultListeners)
	}
	if len(o.Cluster.Voters) == 0 {
		for _, name := range []string{"default.replication.factor", "offsets.topic.replication.factor", "transaction.state.log.replication.factor"} {
			if given := p.given[name]; given.text != "" && given.text != "1" {
				p.notice(given.Source, "%s is %s, but this broker runs alone and cannot create a topic with that many replicas", name, given.text)
			}
		}
		return
	}
	if !OnLoopback(o.KafkaListen) && p.given[nativeListenKey].Kind == Default && p.given[nativeAdvertiseKey].Kind == Default &&
		!OnLoopback(cmp.Or(o.Cluster.Voters[s.NodeID], o.Cluster.Listen)) {
		at := p.given[kafkaListenKey].Source
		p.notice(at, "the native port is on loopback, so native clients cannot follow partitions to other machines; set %s=:9192 to open it", at.spell(nativeListenKey))
	}
}
