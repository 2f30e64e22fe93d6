package startup

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/server"
	"github.com/penstock-broker/penstock/netloop"
)

// Flags are the flags of a broker. They serve one Load.
type Flags struct {
	set *pflag.FlagSet

	options  server.Options
	file     string
	settings []string
	nodeID   int32
	peers    string

	kafkaListen, nativeAdvertise []string
	passwordFile                 string
}

// AddFlags gives a command the flags of a broker. Each can also be a variable or a key of the file.
func AddFlags(to *pflag.FlagSet) *Flags {
	f := &Flags{set: pflag.NewFlagSet("broker", pflag.ContinueOnError)}
	flags, options := f.set, &f.options
	flags.SortFlags, to.SortFlags = false, false
	flags.StringVar(&f.file, "config", "", "read settings from `FILE`, which may be Kafka's server.properties")
	flags.StringVar(&options.DataDir, "data-dir", "./data", "`DIR` that holds the logs and metadata")
	flags.StringArrayVar(&f.kafkaListen, "kafka-listen", nil, "`[NAME://]HOST:PORT` for Kafka clients; may be repeated (default: the setting listeners, or "+server.DefaultKafkaListen+")")
	flags.StringArrayVar(&options.NativeListen, "native-listen", []string{"127.0.0.1:9192"}, "`[NAME://]HOST:PORT` or [NAME://]unix:PATH for native clients; may be repeated, or empty for none")
	flags.StringArrayVar(&f.nativeAdvertise, "native-advertise", nil, "`[NAME://]HOST:PORT` to tell native clients, if not the one listened on; may be repeated")
	flags.StringVar(&options.AdminListen, "admin-listen", "127.0.0.1:9292", "`HOST:PORT` for /health, /ready and /metrics")
	flags.StringVar(&options.AdminTLS.CertFile, "admin-cert", "", "PEM `FILE` with a certificate, for TLS on the admin port")
	flags.StringVar(&options.AdminTLS.KeyFile, "admin-key", "", "PEM `FILE` with the key of --admin-cert")
	flags.StringVar(&options.AdminTLS.CAFile, "admin-ca", "", "PEM `FILE` with the authority of the certificates that the admin port asks its callers for")
	flags.StringVar(&options.AdminTLS.ClientAuth, "admin-client-auth", "", "`required|requested`: whether a caller must have such a certificate; required unless set")
	flags.StringVar(&options.FirstUser.Name, "first-user", "", "make a user of this `NAME` if the cluster has none")
	flags.StringVar(&f.passwordFile, "first-password-file", "", "`FILE` with that user's password, which may instead be in "+passwordVariable)
	flags.IntVar(&options.Reactors, "reactors", usableCores(), "`N` event loops; one for each usable core unless set")
	flags.StringVar((*string)(&options.IO), "io", string(netloop.IOAuto), "`auto|epoll|uring`, the kernel interface that reactors run on")
	flags.DurationVar(&options.BusyPoll, "busy-poll", 0, "spin for `TIME` after each event instead of sleeping, which trades CPU for latency")
	flags.Lookup("busy-poll").NoOptDefVal = "200us"
	flags.StringArrayVar(&f.settings, "set", nil, "a broker setting under Kafka's name, as `KEY=VALUE`; may be repeated")
	flags.Int32Var(&f.nodeID, "node-id", 1, "this broker's `ID`, the same as --set node.id=ID")
	flags.StringVar(&f.peers, "peers", "", "the cluster's voters, as `ID@HOST:PORT,...`; without it the broker runs alone")
	flags.StringVar(&options.Cluster.Listen, "cluster-listen", "", "`HOST:PORT` for other brokers; this broker's entry in --peers unless set")
	flags.StringVar(&options.Cluster.Advertise, "cluster-advertise", "", "`HOST:PORT` to tell other brokers, if not the one in --peers or listened on")
	flags.StringVar(&options.Cluster.CertFile, "cluster-cert", "", "PEM `FILE` with this broker's certificate, for mutual TLS between brokers")
	flags.StringVar(&options.Cluster.KeyFile, "cluster-key", "", "PEM `FILE` with the key of --cluster-cert")
	flags.StringVar(&options.Cluster.CAFile, "cluster-ca", "", "PEM `FILE` with the authority whose certificates are trusted as brokers")
	flags.BoolVar(&options.Cluster.Insecure, "cluster-insecure", false, "allow a cluster port without TLS beyond loopback")
	to.AddFlagSet(flags)
	return f
}

// The keys of the flags that Kafka's settings bear on.
const (
	dataDirKey          = "penstock.data.dir"
	kafkaListenKey      = "penstock.kafka.listen"
	nativeListenKey     = "penstock.native.listen"
	nativeAdvertiseKey  = "penstock.native.advertise"
	passwordFileKey     = "penstock.first.password.file"
	peersKey            = "penstock.peers"
	clusterListenKey    = "penstock.cluster.listen"
	clusterAdvertiseKey = "penstock.cluster.advertise"
)

// option is a flag that a variable or the file may stand in for.
type option struct {
	key string
	*pflag.Flag
}

func (f *Flags) all() (options []option) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "config" && flag.Name != "set" && flag.Name != "node-id" {
			options = append(options, option{ownPrefix + strings.ReplaceAll(flag.Name, "-", "."), flag})
		}
	})
	return options
}

// text returns the value as a file would give it.
func (o option) text() string {
	if list, ok := o.Value.(pflag.SliceValue); ok {
		return strings.Join(list.GetSlice(), ",")
	}
	return o.Value.String()
}

// wanted completes "must be ..." for the flags whose parsers speak Go.
var wanted = map[string]string{"int": "a whole number", "bool": "true or false", "duration": "a time with its unit, such as 200us"}

func (o option) assign(text string) (want string, ok bool) {
	var err error
	if list, isList := o.Value.(pflag.SliceValue); isList {
		err = list.Replace(config.Items(text))
	} else {
		err = o.Value.Set(text)
	}
	if err == nil {
		return "", true
	}
	if want, ok := wanted[o.Value.Type()]; ok {
		return "must be " + want, false
	}
	return err.Error(), false
}
