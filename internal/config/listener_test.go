package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAListenersOwnSettingsOverrideTheCommonOnes(t *testing.T) {
	given := pairs("listener.security.protocol.map=a:ssl,B_2:SASL_SSL,C:SASL_SSL ssl.keystore.location=common ssl.truststore.location=ca " +
		"ssl.client.auth=required sasl.enabled.mechanisms=SCRAM-SHA-512 connections.max.reauth.ms=9000 " +
		"listener.name.b_2.ssl.keystore.location=own listener.name.b_2.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256 " +
		"listener.name.b_2.scram-sha-256.connections.max.reauth.ms=5000 listener.name.c.ssl.client.auth=requested")
	given["listener.name.b_2.plain.sasl.jaas.config"] = plainModule + ` required username="broker" password="b" user_alice="a";`
	b, err := Parse(given)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"A":   "SSL common required [] map[] 0s",
		"B_2": "SASL_SSL own none [PLAIN SCRAM-SHA-256] map[alice:a] 5s",
		"C":   "SASL_SSL common requested [SCRAM-SHA-512] map[] 9s",
	} {
		l, err := b.Listener(name)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%s %s %s %v %v %v", l.Protocol, l.TLS.KeyStore.File, l.TLS.ClientAuth, l.Mechanisms, l.PlainUsers, l.SessionLifetime); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
	if l, _ := b.Listener("C"); l.FailureDelay != 100*time.Millisecond || l.MaxTokenBytes != 512<<10 {
		t.Errorf("the defaults are %+v", l)
	}
}

func TestAListenerThatLacksSomethingSaysWhat(t *testing.T) {
	for _, c := range []struct{ name, given, want string }{
		{"X", "", "add X:PROTOCOL"},
		{"SSL", "", "set ssl.keystore.location"},
		{"SSL", "ssl.keystore.location=k ssl.client.auth=requested", "set ssl.truststore.location"},
		{"SASL_PLAINTEXT", "", "no Kerberos"},
	} {
		if _, err := parse(t, c.given).Listener(c.name); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestJAASUsersAreReadAsKafkaReadsThem(t *testing.T) {
	for options, want := range map[string]map[string]string{
		`required;`: {},
		"REQUIRED\n user_a = \"x y;=\"\tuser_b='it\"s' ;": {"a": "x y;=", "b": `it"s`},
		`required user_a=bare-word "user_b@c.d"="1";`:     {"a": "bare-word", "b@c.d": "1"},
		`required user_a="q\"\\\t\101\z";`:                {"a": "q\"\\\tAz"},
		`required /* user_a="x" */ user_b="//"; // end`:   {"b": "//"},
		`required user_a="1"user_b="2";`:                  {"a": "1", "b": "2"},
	} {
		if l, err := parseJAAS(plainModule + " " + options); err != nil || !maps.Equal(l.users(), want) {
			t.Errorf("%s: got %q, %v", options, l.users(), err)
		}
	}
}

func TestABadJAASSettingIsRefusedWithoutBeingRepeated(t *testing.T) {
	const plain, good = "listener.name.ssl.plain.sasl.jaas.config", plainModule + ` required user_a="hunter2"`
	for _, c := range []struct{ name, value, want string }{
		{plain, good, "one semicolon"},
		{plain, good + "; " + good + ";", "one semicolon"},
		{plain, plainModule + ` user_a="hunter2";`, "MODULE required"},
		{plain, plainModule + ` required user_a="hunter2;`, "not closed"},
		{plain, plainModule + ` required user_a=“hunter2”;`, "straight"},
		{plain, good + ` user_b="";`, "needs a name and a password"},
		{plain, `com.sun.security.auth.module.Krb5LoginModule required a="hunter2";`, "no Kerberos"},
		{plain, scramModule + ` required password="hunter2";`, "must be " + plainModule},
		{"sasl.jaas.config", good + ";", "count only in"},
		{"listener.name.ssl.sasl.jaas.config", good + ";", "count only in"},
		{"listener.name.ssl.scram-sha-256.sasl.jaas.config", good + ";", "count only in"},
		{"listener.name.ssl.gssapi.sasl.jaas.config", good + ";", "no Kerberos"},
	} {
		if err := Check(c.name, c.value); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s=%s: got %v, want %q", c.name, c.value, err, c.want)
		}
	}
}

func FuzzJAAS(f *testing.F) {
	f.Add(plainModule + ` required /* c */ user_a="\101\"" 'user_b'=c;`)
	f.Fuzz(func(t *testing.T, text string) {
		_ = checkLoginFor("plain")(text)
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text)
		if l, err := parseJAAS(`m required user_a="` + quoted + `";`); err != nil || l.users()["a"] != text {
			t.Errorf("the password %q came back as %q, %v", text, l.users(), err)
		}
	})
}

func TestSecretsAreNeitherDescribedNorStored(t *testing.T) {
	given := map[string]string{"listener.name.ssl.plain.sasl.jaas.config": plainModule + ` required user_a="hunter2";`}
	for _, d := range securitySettings {
		if strings.Contains(d.name, "password") || slices.Contains([]string{"ssl.keystore.key", "ssl.keystore.certificate.chain", "ssl.truststore.certificates"}, d.name) {
			given[d.name], given["listener.name.ssl."+d.name] = "hunter2", "hunter2"
		}
	}
	b, err := Parse(given)
	if err != nil {
		t.Fatal(err)
	}
	described := b.Describe(slices.Collect(maps.Keys(given)))
	for _, e := range described {
		if !e.Sensitive || e.Value != nil || e.Type != 9 || e.Source != SourceStatic || strings.Contains(fmt.Sprint(e), "hunter2") {
			t.Errorf("described %+v", e)
		}
		if _, err := CheckDynamic(map[string]string{e.Name: given[e.Name]}, false); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("changing %s gave %v", e.Name, err)
		}
	}
	if len(described) != len(given) {
		t.Errorf("%d of %d were described", len(described), len(given))
	}
}

func TestOfListenersAndSecurityOnlyTheLimitsAreDynamic(t *testing.T) {
	for _, d := range slices.Concat(listenerSettings, securitySettings) {
		if d.dynamic != strings.HasPrefix(d.name, "max.connection") {
			t.Errorf("%s: dynamic = %v", d.name, d.dynamic)
		}
	}
	stored, err := CheckDynamic(pairs("listener.name.out.max.connections=3 listener.name.out.max.connection.creation.rate=4 max.connection.creation.rate=5"), true)
	got := parse(t, "").With(Dynamic{Default: stored}).Connections
	if err != nil || got.ByListener["OUT"] != (ConnectionLimits{3, 4}) || got.PerSecond != 5 {
		t.Errorf("got %+v, %v", got, err)
	}
}
