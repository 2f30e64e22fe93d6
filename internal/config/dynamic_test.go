package config

import (
	"strings"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestDynamicRefusalsSayWhatToDo(t *testing.T) {
	for given, want := range map[string]string{
		"log.retention.hours=1":                "set log.retention.ms instead",
		"num.partitions=2":                     "restart the broker with --set",
		"log.retension.ms=1":                   "did you mean log.retention.ms?",
		"retention.ms=1":                       "did you mean log.retention.ms?",
		"ssl.keystore.password=secret":         "replace the content of the store's file",
		"listeners=PLAINTEXT://:1":             "restart the broker",
		"max.connections.per.ip.overrides=a:1": "give IP addresses",
	} {
		_, err := CheckDynamic(pairs(given), true)
		if errcode.Of(err) != errcode.InvalidRequest || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: error = %v, want %q", given, err, want)
		}
	}
}

func TestDynamicSettingsOutrankEveryUnitOfAStaticOne(t *testing.T) {
	static := parse(t, "log.retention.minutes=2")
	live := static.With(Dynamic{Default: pairs("log.retention.ms=5")})
	for want, b := range map[time.Duration]*Broker{5 * time.Millisecond: live, 2 * time.Minute: live.With(Dynamic{})} {
		if got := b.Topic(nil).RetentionAge; got != want {
			t.Errorf("retention = %v, want %v", got, want)
		}
	}
	if static.Topic(nil).RetentionAge != 2*time.Minute {
		t.Error("the settings at start changed")
	}
}

func TestGroupOverridesAreHeldToTheBrokersBounds(t *testing.T) {
	wide := parse(t, "group.consumer.min.session.timeout.ms=100")
	if _, err := wide.CheckGroup(pairs("consumer.session.timeout.ms=5000")); errcode.Of(err) != errcode.InvalidConfig {
		t.Errorf("a session as short as a heartbeat: %v", err)
	}
	overrides, err := wide.CheckGroup(pairs("consumer.session.timeout.ms=6000"))
	if got := wide.Group(overrides); err != nil || got != (Group{6 * time.Second, 5 * time.Second, time.Second}) {
		t.Errorf("group = %+v, %v", got, err)
	}
	if got := parse(t, "").Group(overrides).SessionTimeout; got != 45*time.Second {
		t.Errorf("after a start with narrower bounds the timeout is %v", got)
	}
}
