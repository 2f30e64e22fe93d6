package startup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/server"
)

const jaas = `org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="hunter2";`

func written(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantNoSecret(t *testing.T, p *Plan) {
	t.Helper()
	said := fmt.Sprint(p.Faults, p.Notices)
	for _, v := range p.Values {
		if v.Text != nil {
			said += " " + *v.Text
		}
	}
	if strings.Contains(said, "hunter2") {
		t.Errorf("a secret is in %s", said)
	}
}

func TestASecuredFileOfKafkasIsHonoured(t *testing.T) {
	authority := certstest.NewAuthority(t)
	with := func(name string, hosts ...string) string {
		return strings.NewReplacer("/etc/kafka/broker.pem", authority.Issue(name, hosts...).StoreFile, "/etc/kafka/ca.pem", authority.CAFile).Replace(sample(t, "kraft-secured"))
	}
	p := mustLoad(t, with("broker", "kafka1.example.com"), "--native-listen CLIENT_SASL://:9192")
	var got []string
	for _, port := range p.Ports {
		got = append(got, fmt.Sprint(port.Kind, " ", port, " ", port.Advertised, " ", port.TLS != nil))
	}
	want := "kafka BROKER://:9091 kafka1.example.com:9091 true, kafka CLIENT_SASL://:9092 kafka.example.com:9092 true, " +
		"native CLIENT_SASL://:9192 kafka.example.com:9192 true, admin 127.0.0.1:9292 :0 false, cluster CONTROLLER://:9093 kafka1.example.com:9093 true"
	if strings.Join(got, ", ") != want || p.Ports[1].Security.PlainUsers["alice"] != "hunter2 #1" || !p.Settings.Access.Authorize {
		t.Errorf("got %q with %+v", got, p.Ports[1].Security)
	}
	wantNotices(t, p, "are ignored: listener.name.client_sasl.scram-sha-512.sasl.jaas.config, num.io.threads, ssl.endpoint.identification.algorithm",
		"does not apply to CLIENT_SASL")
	wantNoSecret(t, p)

	wantFault(t, load(t, with("broker", "other.example.com"), ""), "issue a certificate for kafka1.example.com")
	wantFault(t, load(t, with("client", "kafka1.example.com"), ""), "add User:client to super.users")
	wantFault(t, load(t, sample(t, "kraft-secured"), ""), "the listener BROKER", "/etc/kafka/broker.pem")
}

func TestSecurityThatCannotBeHonouredStopsTheStartAndNoSecretIsRepeated(t *testing.T) {
	for _, c := range []struct{ file, line, want string }{
		{"listeners=SSL://:9093", "", "has no certificate"},
		{"listeners=SASL_PLAINTEXT://:9093", "--kafka-listen 127.0.0.1:9092", "no Kerberos"},
		{"listener.security.protocol.map=PLAINTEXT:SSL", "", "has no certificate"},
		{"sasl.enabled.mechanisms=PLAIN,GSSAPI", "", "no Kerberos or OAuth"},
		{"sasl.oauthbearer.client.credentials.client.secret=hunter2", "", "no Kerberos or OAuth"},
		{"listener.name.ssl.plain.sasl.server.callback.handler.class=my.Own", "", "Java plug-ins"},
		{"principal.builder.class=my.Own", "", "Java plug-ins"},
		{"authorizer.class.name=my.Own", "", "no Java plug-in"},
		{"delegation.token.secret.key=hunter2", "", "no delegation tokens"},
		{"listener.name.sssl.ssl.key.password=hunter2", "", "for a listener SSSL"},
		{"listener.name.SSL.ssl.key.password=hunter2", "", "lower case"},
		{"listener.name.ssl.ssl.key.pasword=hunter2", "", "did you mean listener.name.ssl.ssl.key.password?"},
		{"ssl.keystore.password=\nhunter2", "", "not a setting"},
		{"ssl.keystore.password=\nhunter2.x", "", "not a setting"},
		{"sasl.jaas.config=Module required \\ \n password=\"hunter2\";", "", "not a setting"},
		{"sssl.key.password=hunter2", "", "did you mean ssl.key.password?"},
		{"num.partitions=3\\\nssl.key.password=hunter2", "", "stray backslash"},
		{"ssl.key.password=hunter2\\\nauthorizer.class.name=kafka.security.authorizer.AclAuthorizer", "", "stray backslash"},
		{"ssl.key.password=a${hunter2:x}", "", "not in config.providers"},
		{"", "PENSTOCK_SSL_KEY_PASSWORD_FILE=hunter2", "unknown variable"},
		{"", "PENSTOCK_SUPER_USER=hunter2", "did you mean PENSTOCK_SUPER_USERS?"},
		{"", "PENSTOCK_FIRST_PASWORD=hunter2", "did you mean PENSTOCK_FIRST_PASSWORD?"},
		{"", "PENSTOCK_CLUSTER_KEY=-----BEGINhunter2 --node-id 1 --peers 1@127.0.0.1:1", "must be a path"},
		{"", "PENSTOCK_SSL_KEYSTORE_LOCATION=-----BEGINhunter2", "must be a path"},
		{"", "--first-user a --first-password-file hunter2", "no such file"},
		{"", "--set ssl.key.password:hunter2", "not KEY=VALUE"},
		{"", "--set ssl.key.password:hunter2==", "more than a setting's name"},
		{"", "--set num.partitions=1,ssl.key.password=hunter2", "another setting"},
		{"", "--set broker.rack=a,ssl.key.password=hunter2", "another setting"},
	} {
		p := load(t, c.file, c.line)
		if !strings.Contains(fmt.Sprint(p.Faults), c.want) {
			t.Errorf("%q with %q gave %v, want %q", c.file, c.line, p.Faults, c.want)
		}
		wantNoSecret(t, p)
	}
	p := mustLoad(t, "zookeeper.ssl.keystore.password=hunter2", "")
	if last := p.Values[len(p.Values)-1]; !last.Ignored || last.Text != nil || strings.Contains(fmt.Sprint(p.Notices, p.Options), "hunter2") {
		t.Errorf("an ignored password gave %+v and %v", last, p.Notices)
	}
}

func TestAVariableMayNameAListenerWithUnderscores(t *testing.T) {
	for words, want := range map[string]string{
		"LISTENER_NAME_SASL_SSL_PLAIN_SASL_JAAS_CONFIG":          "listener.name.sasl_ssl.plain.sasl.jaas.config",
		"LISTENER_NAME_SASL__SSL_SSL_CLIENT_AUTH":                "listener.name.sasl_ssl.ssl.client.auth",
		"LISTENER_NAME_SSL_SSL_KEYSTORE_KEY":                     "listener.name.ssl.ssl.keystore.key",
		"LISTENER_NAME_A___B_SCRAM_SHA_512_SASL_JAAS_CONFIG":     "listener.name.a-b.scram-sha-512.sasl.jaas.config",
		"LISTENER_NAME_A_SCRAM___SHA___256_SASL_JAAS_CONFIG":     "listener.name.a.scram-sha-256.sasl.jaas.config",
		"LISTENER_NAME_SASL_PLAINTEXT_CONNECTIONS_MAX_REAUTH_MS": "listener.name.sasl_plaintext.connections.max.reauth.ms",
	} {
		if got := nameOfVariable(words); got != want {
			t.Errorf("%s is %s, want %s", words, got, want)
		}
	}
}

func TestReferencesAreFilledInAndHidden(t *testing.T) {
	file, single := written(t, "\ufeffa=first\r\na = hunter2\r\n"), written(t, "hunter2\n")
	head := "listeners=SASL_PLAINTEXT://:1\nsasl.enabled.mechanisms=PLAIN\nconfig.providers=file,env,dir\nconfig.providers.file.class=" + fileProvider +
		"\nconfig.providers.env.class=" + variableProvider + "\nconfig.providers.dir.class=" + directoryProvider + "\n"
	using := func(text string) string {
		return head + "listener.name.sasl_plaintext.plain.sasl.jaas.config=" + strings.Replace(jaas, "hunter2", text, 1) + "\nbroker.rack=" + text + "\n"
	}
	for _, text := range []string{"${file:" + file + ":a}", "${env:A}", "${dir:" + filepath.Dir(single) + ":secret}", "hunter${env:TWO}"} {
		p := mustLoad(t, using(text), "A=hunter2 TWO=2")
		if got := p.Ports[0].Security.PlainUsers["alice"]; got != "hunter2" {
			t.Errorf("%s gave %q", text, got)
		}
		wantNoSecret(t, p)
	}
	quoted := mustLoad(t, head+"ssl.key.password=${env:A}", `A="hunter2"`)
	wantNotices(t, quoted, "ssl.key.password is in quotes", "no listener uses it")
	for text, want := range map[string]string{
		using("${file:" + file + ":b}"):  `has no key "b"`,
		using("${file:" + file + "x:a}"): "no such file",
		using("${env:B}"):                `"B" is not set`,
		using("${env:A}") + "config.providers.env.param.allowlist.pattern=B.*":             "outside",
		using("${file:"+file+":a}") + "config.providers.file.param.allowed.paths=/nowhere": "outside",
		using("${env:A}") + "config.providers.env.class=my.Vault":                          "no Java plug-in",
		using("${env:A}") + "config.providers.evn.class=" + variableProvider:               "not a setting of any provider",
		head + "num.partitions=${env:A}":                                                   "not a value for num.partitions",
		head + "penstock.reactors=${env:A}":                                                "must be a whole number",
	} {
		p := load(t, text, "A=hunter2")
		wantFault(t, p, want)
		wantNoSecret(t, p)
	}
}

func TestTheFirstPasswordIsOneVisibleLine(t *testing.T) {
	for _, content := range []string{"pä ss", "pä ss\n", "\ufeffpä ss\r\n  \r\n", "\xff\xfep\x00\xe4\x00 \x00s\x00s\x00\r\x00\n\x00"} {
		if got := mustLoad(t, "", "PENSTOCK_FIRST_PASSWORD=weaker --first-user a --first-password-file "+written(t, content)).Options.FirstUser; got != (server.User{Name: "a", Password: "pä ss"}) {
			t.Errorf("%q gave %+v", content, got)
		}
	}
	for content, want := range map[string]string{"\n": "is empty", "a\nhunter2": "more than one line", "hunter2 \n": "a space", "hunter2\xe4": "not UTF-8", "hunter2\u200b": "invisible"} {
		p := load(t, "", "--first-user a --first-password-file "+written(t, content))
		wantFault(t, p, want)
		wantNoSecret(t, p)
	}
	p := mustLoad(t, "penstock.first.user=a\npenstock.first.password.file=/weaker", "PENSTOCK_FIRST_PASSWORD=hunter2")
	if wantNoSecret(t, p); p.Options.FirstUser.Password != "hunter2" {
		t.Errorf("the variable gave %+v", p.Options.FirstUser)
	}
}

func TestAStoreThatDoesNotOpenPointsAtQuotesRoundItsPassword(t *testing.T) {
	identity := certstest.NewAuthority(t).Issue("broker")
	store, err := pkcs12.Modern.Encode(identity.Certificate.PrivateKey, identity.Certificate.Leaf, nil, "hunter2")
	if err != nil {
		t.Fatal(err)
	}
	p := load(t, "listeners=SSL://:1\nssl.keystore.location="+written(t, string(store))+"\nssl.keystore.password=\"hunter2\"", "")
	wantFault(t, p, "password is wrong", "ssl.keystore.password is in quotes")
	wantNoSecret(t, p)
}
