package auth

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"strings"
	"testing"
)

func TestACertificatesUserIsWhatJavaPrints(t *testing.T) {
	one := func(value string, oid ...int) pkix.RelativeDistinguishedNameSET {
		return pkix.RelativeDistinguishedNameSET{{Type: oid, Value: value}}
	}
	raw, err := asn1.Marshal(pkix.RDNSequence{
		one("org", 0, 9, 2342, 19200300, 100, 1, 25), one("Acme, Inc. ", 2, 5, 4, 10), one("a=é+b", 2, 5, 4, 3), one("7", 2, 5, 4, 5),
	})
	if err != nil {
		t.Fatal(err)
	}
	certificate := []*x509.Certificate{{RawSubject: raw}}
	for want, state := range map[string]*tls.ConnectionState{
		`2.5.4.5=#130137,CN=a\=é\+b,O=Acme\, Inc.\ ,DC=org`: {VerifiedChains: [][]*x509.Certificate{certificate}},
		Anonymous: {PeerCertificates: certificate}, // offered, and not verified
	} {
		if got, err := new(Entrance).UserOf(state); got != want || err != nil {
			t.Errorf("user %q, error %v, want %q", got, err, want)
		}
	}
}

func TestPrincipalRules(t *testing.T) {
	const rules = `RULE:^CN=(.*?),OU=Services.*$/$1/, RULE:^CN=(.*?),OU=(.*?),O=.*$/$1@$2x/L,
		RULE:^CN=a\/(\w+)$/\$$1\/$7/U`
	for _, c := range []struct{ rules, subject, want string }{
		{rules, "CN=Billing,OU=Services,O=Acme", "Billing"},
		{rules, "CN=Ann,OU=Ops,O=Acme", "ann@opsx"},
		{rules, "CN=a/b", "$B/$7"},
		{rules, "O=Acme,CN=Billing,OU=Services", ""},
		{rules + ",DEFAULT", "O=Acme", "O=Acme"},
		{"RULE:CN=a/root/", "CN=ab", ""},
		{"", "CN=a", "CN=a"},
	} {
		parsed, err := ParsePrincipalRules(c.rules)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := parsed.apply(c.subject); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s became %q, error %v, want %q", c.subject, got, err, c.want)
		}
	}
	for text, want := range map[string]string{"RULE:a/b": "neither DEFAULT", "DEFAULT,default": "neither DEFAULT", "RULE:(?=a)/b/": "not RE2"} {
		if _, err := ParsePrincipalRules(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v", text, err)
		}
	}
}
