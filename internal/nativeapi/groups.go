package nativeapi

import (
	"cmp"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/group"
)

func (s *Server) findCoordinator(from *caller, request *native.Name) (native.Message, error) {
	node, err := from.GroupCoordinator(from.ctx, request.Name)
	return new(from.describeBroker(&node)), err
}

func (s *Server) joinGroup(from *caller, request *native.Join) (native.Message, error) {
	join := &group.JoinRequest{
		Group: request.Group, Identity: identityOf(&request.Membership), ClientID: from.clientID, ClientHost: from.Host,
		SessionTimeout: groupTimeout(request.SessionTimeoutMillis), RebalanceTimeout: groupTimeout(request.RebalanceTimeoutMillis),
		ProtocolType: request.ProtocolType, RequireMemberID: true, CanSkipAssignment: true,
	}
	for _, protocol := range request.Protocols {
		join.Protocols = append(join.Protocols, group.Protocol{Name: protocol.Name, Metadata: protocol.Bytes})
	}
	result, err := from.Join(from.ctx, join)
	if errcode.Of(err) == errcode.MemberIDRequired {
		return &native.Joined{MemberID: result.MemberID, Generation: group.NoGeneration}, nil
	}
	return &native.Joined{
		MemberID: result.MemberID, Generation: result.Generation, LeaderID: result.LeaderID, Protocol: result.Protocol,
		SkipAssignment: result.SkipAssignment, Members: describeMembers(result.Members),
	}, err
}

// groupTimeout keeps to the 31 bits that a group's stored record has.
func groupTimeout(millis uint32) time.Duration {
	return time.Duration(min(millis, 1<<31-1)) * time.Millisecond
}

func (s *Server) syncGroup(from *caller, request *native.Sync) (native.Message, error) {
	assignments := map[string][]byte{}
	for _, assigned := range request.Assignments {
		assignments[assigned.Name] = assigned.Bytes
	}
	result, err := from.Sync(from.ctx, &group.SyncRequest{
		Group: request.Group, Identity: identityOf(&request.Membership), Generation: request.Generation, Assignments: assignments,
	})
	return &native.Synced{Assignment: result.Assignment}, err
}

func (s *Server) heartbeat(from *caller, member *native.Membership) (native.Message, error) {
	return &native.Empty{}, from.Heartbeat(from.ctx, &group.HeartbeatRequest{Group: member.Group, Identity: identityOf(member), Generation: member.Generation})
}

func (s *Server) leaveGroup(from *caller, member *native.Membership) (native.Message, error) {
	errs, err := from.Leave(from.ctx, member.Group, []group.Identity{identityOf(member)})
	return &native.Empty{}, cmp.Or(err, cmp.Or(errs...))
}

func (s *Server) listGroups(from *caller, _ *native.Empty) (native.Message, error) {
	groups, err := from.ListGroups(from.ctx, &group.ListRequest{})
	answer := &native.Groups{Groups: make([]native.GroupSummary, len(groups))}
	for i := range groups {
		answer.Groups[i] = summarize(&groups[i])
	}
	return answer, err
}

func (s *Server) describeGroup(from *caller, request *native.Name) (native.Message, error) {
	description, err := from.DescribeEither(from.ctx, request.Name)
	return &native.GroupDescription{
		GroupSummary: summarize(&description.Summary), Protocol: description.Protocol, Members: describeMembers(description.Members),
	}, err
}

func summarize(g *group.Summary) native.GroupSummary {
	return native.GroupSummary{Group: g.Group, Type: g.Type, ProtocolType: g.ProtocolType, State: string(g.State)}
}

func describeMembers(members []group.Member) []native.Member {
	described := make([]native.Member, len(members))
	for i, m := range members {
		described[i] = native.Member{
			MemberID: m.MemberID, InstanceID: orEmpty(m.InstanceID), ClientID: m.ClientID, ClientHost: m.ClientHost,
			Metadata: m.Metadata, Assignment: m.Assignment,
		}
	}
	return described
}

func identityOf(member *native.Membership) group.Identity {
	identity := group.Identity{MemberID: member.MemberID}
	if member.InstanceID != "" {
		identity.InstanceID = new(member.InstanceID)
	}
	return identity
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
