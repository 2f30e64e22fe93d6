package remote

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACL is one rule. Its kinds print, and are written as JSON, with Kafka's names.
type ACL struct {
	Principal    string                      `json:"principal"`
	Host         string                      `json:"host"`
	Permission   kmsg.ACLPermissionType      `json:"permission"`
	Operation    kmsg.ACLOperation           `json:"operation"`
	ResourceType kmsg.ACLResourceType        `json:"resource_type"`
	Name         string                      `json:"name"`
	Pattern      kmsg.ACLResourcePatternType `json:"pattern"`
}

// Compare orders rules by principal and then by resource.
func (a ACL) Compare(b ACL) int {
	return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.ResourceType, b.ResourceType), cmp.Compare(a.Name, b.Name),
		cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Permission, b.Permission), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Host, b.Host))
}

// ACLs returns every rule, in order.
func (o *Operator) ACLs(ctx context.Context) ([]ACL, error) { return aclsAt(ctx, o.through) }

func aclsAt(ctx context.Context, broker kmsg.Requestor) (acls []ACL, err error) {
	response, err := (&kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}).RequestWith(ctx, broker)
	if err != nil {
		return nil, coded(err, "")
	}
	for _, r := range response.Resources {
		for _, a := range r.ACLs {
			acls = append(acls, ACL{a.Principal, a.Host, a.PermissionType, a.Operation, r.ResourceType, r.ResourceName, r.ResourcePatternType})
		}
	}
	slices.SortFunc(acls, ACL.Compare)
	return acls, refusal(response.ErrorCode, response.ErrorMessage)
}

// AddACLs may have added some of the rules if it fails.
func (o *Operator) AddACLs(ctx context.Context, acls []ACL) error {
	request := &kmsg.CreateACLsRequest{}
	for _, a := range acls {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.ResourceType, ResourceName: a.Name, ResourcePatternType: a.Pattern,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	response, err := request.RequestWith(ctx, o.through)
	if err != nil {
		return coded(err, "")
	}
	for _, result := range response.Results {
		err = cmp.Or(err, refusal(result.ErrorCode, result.ErrorMessage))
	}
	if err == nil {
		o.awaitACLs(ctx, acls, true)
	}
	return err
}

// RemoveACLs removes exactly these rules. It may have removed some if it fails.
func (o *Operator) RemoveACLs(ctx context.Context, acls []ACL) error {
	request := &kmsg.DeleteACLsRequest{}
	for _, a := range acls {
		request.Filters = append(request.Filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: a.ResourceType, ResourceName: &a.Name, ResourcePatternType: a.Pattern,
			Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	response, err := request.RequestWith(ctx, o.through)
	if err != nil {
		return coded(err, "")
	}
	for _, result := range response.Results {
		err = cmp.Or(err, refusal(result.ErrorCode, result.ErrorMessage))
		for _, matched := range result.MatchingACLs {
			err = cmp.Or(err, refusal(matched.ErrorCode, matched.ErrorMessage))
		}
	}
	if err == nil {
		o.awaitACLs(ctx, acls, false)
	}
	return err
}

func (o *Operator) awaitACLs(ctx context.Context, acls []ACL, exist bool) {
	o.cluster.awaitEveryBroker(ctx, func(ctx context.Context, broker kmsg.Requestor) bool {
		known, err := aclsAt(ctx, broker)
		return err != nil || !slices.ContainsFunc(acls, func(a ACL) bool {
			_, found := slices.BinarySearchFunc(known, a, ACL.Compare)
			return found != exist
		})
	})
}
