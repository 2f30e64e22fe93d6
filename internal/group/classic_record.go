package group

import (
	"bytes"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Versions of a classic group's value. Kafka writes 3 too; 4 only adds tagged fields.
const (
	classicVersion       = 3
	newestClassicVersion = 4
)

// classicRecord is a whole classic group, stable or empty.
type classicRecord struct {
	group string
	value *kmsg.GroupMetadataValue // nil removes the group
}

func newGroupRecord(id string, now time.Time) record {
	return &classicRecord{id, &kmsg.GroupMetadataValue{Version: classicVersion, CurrentStateTimestamp: now.UnixMilli()}}
}

func (g *classicGroup) record() *classicRecord {
	value := &kmsg.GroupMetadataValue{
		Version: classicVersion, ProtocolType: g.protocolType, Generation: g.generation,
		CurrentStateTimestamp: g.stateSinceMillis,
	}
	if g.leader != nil {
		value.Protocol, value.Leader = new(g.protocol), new(g.leader.MemberID)
	}
	for _, mb := range g.oldestFirst() {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: mb.MemberID, InstanceID: mb.InstanceID, ClientID: mb.clientID, ClientHost: mb.clientHost,
			RebalanceTimeoutMillis: int32(mb.rebalanceTimeout.Milliseconds()),
			SessionTimeoutMillis:   int32(mb.sessionTimeout.Milliseconds()),
			Subscription:           mb.metadata(g.protocol), Assignment: mb.assignment,
		})
	}
	return &classicRecord{g.id, value}
}

func (r *classicRecord) appendKey(dst []byte) []byte {
	key := kmsg.GroupMetadataKey{Version: classicKeyType, Group: r.group}
	return key.AppendTo(dst)
}

func (r *classicRecord) appendValue(dst []byte) []byte {
	if r.value == nil {
		return nil
	}
	return r.value.AppendTo(dst)
}

func decodeClassicRecord(keyBytes, valueBytes []byte) (record, error) {
	var key kmsg.GroupMetadataKey
	if err := key.ReadFrom(keyBytes); err != nil {
		return nil, err
	}
	r := &classicRecord{group: key.Group}
	if valueBytes == nil {
		return r, nil
	}
	r.value = new(kmsg.GroupMetadataValue)
	if err := decodeValue(r.value, valueBytes, newestClassicVersion); err != nil {
		return nil, err
	}
	if r.value.Version < 2 {
		r.value.CurrentStateTimestamp = noTimestamp
	}
	return r, checkStoredMembers(r.value)
}

// checkStoredMembers holds a record to what the rest of the code takes for granted.
func checkStoredMembers(value *kmsg.GroupMetadataValue) error {
	ids, instanceIDs := map[string]bool{}, map[string]bool{}
	for _, stored := range value.Members {
		if ids[stored.MemberID] || (stored.InstanceID != nil && instanceIDs[*stored.InstanceID]) {
			return errors.New("the group lists a member twice")
		}
		ids[stored.MemberID] = true
		if stored.InstanceID != nil {
			instanceIDs[*stored.InstanceID] = true
		}
	}
	if len(ids) > 0 && (value.Protocol == nil || value.Leader == nil || !ids[*value.Leader]) {
		return errors.New("the group has members but lacks a protocol or a leader")
	}
	return nil
}

func (r *classicRecord) apply(m *machine) {
	if r.value == nil {
		if g := m.groups.get(r.group); g != nil {
			g.classic.clear()
			g.classic = m.newClassicGroup(g.id)
			m.removeIfBare(g.id)
		}
		return
	}
	g := m.ensureGroup(r.group).classic
	g.clear()
	g.setProtocolType(r.value.ProtocolType)
	g.generation, g.stateSinceMillis = r.value.Generation, r.value.CurrentStateTimestamp
	g.state, g.protocol, g.stored = Empty, "", true
	if len(r.value.Members) == 0 {
		return
	}
	g.state, g.protocol = Stable, strings.Clone(*r.value.Protocol)
	for i := range r.value.Members {
		g.restoreMember(&r.value.Members[i], r.value.Version)
	}
	g.leader = g.members.get(*r.value.Leader)
}

func (g *classicGroup) restoreMember(stored *kmsg.GroupMetadataValueMember, version int16) {
	p := profile{
		Identity: Identity{stored.MemberID, stored.InstanceID},
		clientID: stored.ClientID, clientHost: stored.ClientHost,
		sessionTimeout:   time.Duration(stored.SessionTimeoutMillis) * time.Millisecond,
		rebalanceTimeout: time.Duration(stored.RebalanceTimeoutMillis) * time.Millisecond,
		protocols:        []Protocol{{g.protocol, bytes.Clone(stored.Subscription)}},
	}
	if version == 0 {
		p.rebalanceTimeout = p.sessionTimeout
	}
	g.setAssignment(g.add(p), stored.Assignment)
}
