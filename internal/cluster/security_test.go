package cluster

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/quota"
)

const storedSecurity = `[{"user_replaced":{"name":"u","credentials":{"SCRAM-SHA-256":{"iterations":4096,"salt":"AQ==","stored_key":"Ag==","server_key":"Aw=="}}}},` +
	`{"acls_changed":{"added":[{"type":2,"pattern":4,"name":"t","principal":"User:u","host":"*","operation":3,"permission":3}]}},` +
	`{"quotas_replaced":[{"entity":{"user":{"named":true,"name":"u"},"client_id":{"default":true}},"limits":{"producer_byte_rate":1024}}]}]`

func TestUsersACLsAndQuotasKeepTheirFormatThroughASnapshot(t *testing.T) {
	m := newMachine(settingsOf(t), 1)
	if failure := m.Apply(&raft.Log{Data: seal([]byte(storedSecurity))}); failure != nil {
		t.Fatal(failure)
	}
	im := m.latest()
	if want := (auth.Credentials{auth.ScramSHA256: {Iterations: 4096, Salt: []byte{1}, StoredKey: []byte{2}, ServerKey: []byte{3}}}); !reflect.DeepEqual(im.Credentials("u"), want) {
		t.Errorf("credentials %+v", im.Credentials("u"))
	}
	if !im.ACLs.Has(auth.ACL{Type: auth.TypeTopic, Pattern: auth.Prefixed, Name: "t", Principal: "User:u", Host: "*", Operation: auth.Read, Permission: auth.Allow}) {
		t.Errorf("ACLs %+v", im.ACLs.List())
	}
	if limits := im.Quotas.Of(quota.Entity{User: quota.Named("u"), ClientID: quota.Part{Default: true}}); limits["producer_byte_rate"] != 1024 {
		t.Errorf("quotas %v", limits)
	}
	records := im.records()
	sealed, _, err := encodeRecords(records[1:len(records)-1], math.MaxInt)
	if must(t, err); string(sealed[5:]) != storedSecurity {
		t.Errorf("a snapshot has %s", sealed[5:])
	}
}

func TestABrokerStoredWithoutListenersHasOne(t *testing.T) {
	records, err := decodeRecords(seal([]byte(`[{"broker_started":{"cluster_id":"c","id":1,"host":"h","port":1,"native_host":"n","native_port":2,"epoch":1}}]`)))
	must(t, err)
	if got := records[0].BrokerStarted.broker().Endpoints; !slices.Equal(got, []Endpoint{{"PLAINTEXT", false, "h", 1}, {"PLAINTEXT", true, "n", 2}}) {
		t.Errorf("endpoints %+v", got)
	}
}

func TestUserChanges(t *testing.T) {
	im := &Image{}
	one := auth.Credentials{auth.ScramSHA256: {Iterations: 1}}
	for i, step := range []struct {
		change UserChange
		code   errcode.Code
		users  int
	}{
		{UserChange{Name: "a", Set: one, OnlyIfFirst: true}, errcode.None, 1},
		{UserChange{Name: "b", Set: one, OnlyIfFirst: true}, errcode.None, 1},
		{UserChange{Name: "a", Set: one}, errcode.None, 1},
		{UserChange{Name: "a", Delete: []string{auth.ScramSHA256, auth.ScramSHA512}}, errcode.ResourceNotFound, 1},
		{UserChange{Name: "a", Delete: []string{auth.ScramSHA256}}, errcode.None, 0},
	} {
		r, err := planUser(im, &step.change)
		if r != nil {
			im.apply(*r)
		}
		if errcode.Of(err) != step.code || im.userCount != step.users || len(im.SortedUsers()) != step.users {
			t.Errorf("step %d: error %v, %d users", i, err, im.userCount)
		}
	}
	im.userCount = maxUsers
	if _, err := planUser(im, &UserChange{Name: "c", Set: one}); errcode.Of(err) != errcode.PolicyViolation {
		t.Errorf("past the limit: error %v", err)
	}
}
