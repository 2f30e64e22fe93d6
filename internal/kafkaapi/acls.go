// DescribeAcls, CreateAcls and DeleteAcls, versions 1-3. Version 3 adds the user
// as a type of resource. Unlike Kafka, an ACL or filter with a value out of range
// fails by itself and does not close the connection.

package kafkaapi

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) describeACLs(from *caller, request *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	filter := filterOf(&kmsg.DeleteACLsRequestFilter{
		ResourceType: request.ResourceType, ResourcePatternType: request.ResourcePatternType, ResourceName: request.ResourceName,
		Principal: request.Principal, Host: request.Host, Operation: request.Operation, PermissionType: request.PermissionType,
	})
	if err := cmp.Or(from.NeedForACLs(auth.Describe), filter.Check()); err != nil {
		return &kmsg.DescribeACLsResponse{ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err)}
	}
	response := kmsg.NewPtrDescribeACLsResponse()
	var last auth.ACL
	for _, a := range s.broker.Cluster.Image().ACLs.List() {
		if !filter.Matches(&a) {
			continue
		}
		if a.Type != last.Type || a.Pattern != last.Pattern || a.Name != last.Name {
			response.Resources = append(response.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: kmsg.ACLResourceType(a.Type), ResourcePatternType: kmsg.ACLResourcePatternType(a.Pattern), ResourceName: a.Name,
			})
		}
		resource := &response.Resources[len(response.Resources)-1]
		last, resource.ACLs = a, append(resource.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: a.Principal, Host: a.Host, Operation: kmsg.ACLOperation(a.Operation), PermissionType: kmsg.ACLPermissionType(a.Permission),
		})
	}
	return response
}

func (s *Server) createACLs(from *caller, request *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	acls := make([]auth.ACL, len(request.Creations))
	for i, c := range request.Creations {
		acls[i] = auth.ACL{
			Type: auth.ResourceType(c.ResourceType), Pattern: auth.Pattern(c.ResourcePatternType), Name: c.ResourceName,
			Principal: c.Principal, Host: c.Host, Operation: auth.Operation(c.Operation), Permission: auth.Permission(c.PermissionType),
		}
	}
	ctx, cancel := from.within(controllerTimeoutMillis)
	defer cancel()
	denial, response := from.NeedForACLs(auth.Alter), kmsg.NewPtrCreateACLsResponse()
	for _, err := range broker.WhereAllowed(acls, func(a *auth.ACL) error { return cmp.Or(denial, a.Check()) }, func(valid []auth.ACL) []error {
		return slices.Repeat([]error{s.broker.Cluster.CreateACLs(ctx, valid)}, len(valid))
	}) {
		response.Results = append(response.Results, kmsg.CreateACLsResponseResult{ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err)})
	}
	return response
}

func (s *Server) deleteACLs(from *caller, request *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	filters := make([]auth.Filter, len(request.Filters))
	for i := range request.Filters {
		filters[i] = filterOf(&request.Filters[i])
	}
	ctx, cancel := from.within(controllerTimeoutMillis)
	defer cancel()
	var matches [][]auth.ACL
	denial, response := from.NeedForACLs(auth.Alter), kmsg.NewPtrDeleteACLsResponse()
	for _, err := range broker.WhereAllowed(filters, func(f *auth.Filter) error { return cmp.Or(denial, f.Check()) }, func(valid []auth.Filter) []error {
		var err error
		matches, err = s.broker.Cluster.DeleteACLs(ctx, valid)
		return slices.Repeat([]error{err}, len(valid))
	}) {
		result := kmsg.DeleteACLsResponseResult{ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err)}
		if err == nil {
			result.MatchingACLs, matches = wireMatches(matches[0]), matches[1:]
		}
		response.Results = append(response.Results, result)
	}
	return response
}

func wireMatches(acls []auth.ACL) (matches []kmsg.DeleteACLsResponseResultMatchingACL) {
	for _, a := range acls {
		matches = append(matches, kmsg.DeleteACLsResponseResultMatchingACL{
			ResourceType: kmsg.ACLResourceType(a.Type), ResourcePatternType: kmsg.ACLResourcePatternType(a.Pattern), ResourceName: a.Name,
			Principal: a.Principal, Host: a.Host, Operation: kmsg.ACLOperation(a.Operation), PermissionType: kmsg.ACLPermissionType(a.Permission),
		})
	}
	return matches
}

func filterOf(f *kmsg.DeleteACLsRequestFilter) auth.Filter {
	return auth.Filter{
		Type: auth.ResourceType(f.ResourceType), Pattern: auth.Pattern(f.ResourcePatternType), Name: f.ResourceName,
		Principal: f.Principal, Host: f.Host, Operation: auth.Operation(f.Operation), Permission: auth.Permission(f.PermissionType),
	}
}
