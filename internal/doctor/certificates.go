package doctor

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/penstock-broker/penstock/internal/certs"
	"github.com/penstock-broker/penstock/internal/server"
)

const (
	certificateCheck = "certificate"
	// A certificate is due in the last third of its life, or this long before its end if that is later.
	renewalTime = 30 * 24 * time.Hour
)

func (e *exam) checkCertificates() {
	var keyFiles []string
	for _, port := range e.plan.Ports {
		if port.TLS == nil {
			continue
		}
		e.checkCertificate(port)
		file := cmp.Or(port.TLS.KeyStore.KeyFile, port.TLS.KeyStore.File)
		if info, err := os.Stat(file); err == nil && info.Mode()&0o004 != 0 && !slices.Contains(keyFiles, file) {
			keyFiles = append(keyFiles, file)
			e.warn(certificateCheck, "every user may read the key in "+file, "give the file to the broker's group, and run: chmod o-r "+file)
		}
	}
}

func (e *exam) checkCertificate(port server.Port) {
	const renew = "put a new certificate in the same file; the broker takes it up without a restart"
	open := certs.OpenServer
	if port.Kind == server.ClusterPort {
		open = certs.OpenMutual
	}
	source, err := open(*port.TLS, nil)
	if err != nil {
		e.fail(certificateCheck, fmt.Sprintf("%s cannot use its certificates: %v", describePort(port), err),
			"see that the broker's user can read the files, and that the key, the passwords and the certificates are current and belong together")
		return
	}
	name := "the certificate of " + describePort(port)
	leaf, expiry, now := source.Leaf(), source.Expiry(), time.Now()
	date := func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }
	switch {
	case now.After(expiry):
		e.fail(certificateCheck, fmt.Sprintf("%s expired on %s", name, date(expiry)), renew)
	case now.Before(leaf.NotBefore):
		e.fail(certificateCheck, fmt.Sprintf("%s is not valid until %s", name, date(leaf.NotBefore)), "set this machine's clock, or "+renew)
	case expiry.Sub(now) < min(renewalTime, leaf.NotAfter.Sub(leaf.NotBefore)/3):
		e.warn(certificateCheck, fmt.Sprintf("%s expires on %s", name, date(expiry)), renew)
	default:
		e.pass(certificateCheck, fmt.Sprintf("%s is valid until %s", name, date(expiry)))
	}
	host := port.Advertised.Host
	if host == "" || leaf.VerifyHostname(host) == nil {
		return
	}
	mismatch := fmt.Sprintf("%s names %s, but the advertised host is %s", name, hostsOf(leaf), host)
	// That is where the native port is left by a file from Kafka, whose clients all work.
	if port.Kind == server.NativePort && port.Advertised.OnLoopback() {
		e.warn(certificateCheck, mismatch, "give its clients --tls-server-name, or open it to the network with --native-listen :PORT")
		return
	}
	e.fail(certificateCheck, mismatch, "have one issued with "+host+" among its subject alternative names, or advertise a name that it has")
}

func hostsOf(leaf *x509.Certificate) string {
	hosts := slices.Clone(leaf.DNSNames)
	for _, address := range leaf.IPAddresses {
		hosts = append(hosts, address.String())
	}
	if len(hosts) == 0 {
		return "no host"
	}
	return strings.Join(hosts, ", ")
}
