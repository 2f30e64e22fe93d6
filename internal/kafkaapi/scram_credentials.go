// DescribeUserScramCredentials and AlterUserScramCredentials, version 0. The
// client salts the password, and the broker stores only keys derived from that.

package kafkaapi

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// scramMechanisms are by their number on the wire.
var scramMechanisms = map[int8]string{1: auth.ScramSHA256, 2: auth.ScramSHA512}

var (
	errNoSuchUser       = errcode.New(errcode.ResourceNotFound, "there is no such user")
	errRepeatedUser     = errcode.New(errcode.DuplicateResource, "the request names the user more than once")
	errUnknownMechanism = errcode.New(errcode.UnsupportedSaslMechanism, "a credential is for %s or %s", auth.ScramSHA256, auth.ScramSHA512)
)

func (s *Server) describeUserSCRAMCredentials(from *caller, request *kmsg.DescribeUserSCRAMCredentialsRequest) *kmsg.DescribeUserSCRAMCredentialsResponse {
	denial, image := from.Need(auth.Describe, auth.Cluster), s.broker.Cluster.Image()
	response := &kmsg.DescribeUserSCRAMCredentialsResponse{ErrorCode: int16(errcode.Of(denial)), ErrorMessage: errcode.MessageOf(denial)}
	if denial != nil { // Kafka's results for a denial have no names
		response.Results = slices.Repeat([]kmsg.DescribeUserSCRAMCredentialsResponseResult{{ErrorCode: response.ErrorCode}}, len(request.Users))
		return response
	}
	var names []string
	mentions := map[string]int{}
	for _, user := range request.Users {
		names = append(names, user.Name)
		mentions[user.Name]++
	}
	if len(names) == 0 {
		for _, user := range image.SortedUsers() {
			names = append(names, user.Name)
		}
	}
	for _, name := range distinct(names) {
		result, credentials := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}, image.Credentials(name)
		var err error
		switch {
		case mentions[name] > 1:
			err = errRepeatedUser
		case credentials == nil:
			err = errNoSuchUser
		}
		for _, number := range []int8{1, 2} {
			if stored, has := credentials[scramMechanisms[number]]; has && err == nil {
				result.CredentialInfos = append(result.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: number, Iterations: stored.Iterations})
			}
		}
		result.ErrorCode, result.ErrorMessage = int16(errcode.Of(err)), errcode.MessageOf(err)
		response.Results = append(response.Results, result)
	}
	return response
}

// userChanges gathers what a request asks for each user. Unlike Kafka, it lets one request change both of a user's mechanisms.
type userChanges struct {
	changes []cluster.UserChange
	indexOf map[string]int
	faults  map[string]error
}

// of returns the change for a user, having noted what is wrong with one more mention of it.
func (u *userChanges) of(name, mechanism string) *cluster.UserChange {
	if _, known := u.indexOf[name]; !known {
		u.indexOf[name], u.faults[name] = len(u.changes), auth.CheckUserName(name)
		u.changes = append(u.changes, cluster.UserChange{Name: name, Set: auth.Credentials{}})
	}
	change := &u.changes[u.indexOf[name]]
	if _, set := change.Set[mechanism]; set || slices.Contains(change.Delete, mechanism) {
		u.faults[name] = errRepeatedUser
	} else if mechanism == "" {
		u.faults[name] = cmp.Or(u.faults[name], errUnknownMechanism)
	}
	return change
}

func (s *Server) alterUserSCRAMCredentials(from *caller, request *kmsg.AlterUserSCRAMCredentialsRequest) *kmsg.AlterUserSCRAMCredentialsResponse {
	asked := userChanges{indexOf: map[string]int{}, faults: map[string]error{}}
	for _, d := range request.Deletions {
		mechanism := scramMechanisms[d.Mechanism]
		if change := asked.of(d.Name, mechanism); asked.faults[d.Name] == nil {
			change.Delete = append(change.Delete, mechanism)
		}
	}
	for _, u := range request.Upsertions {
		mechanism := scramMechanisms[u.Mechanism]
		if change := asked.of(u.Name, mechanism); asked.faults[u.Name] == nil {
			change.Set[mechanism], asked.faults[u.Name] = auth.NewCredential(mechanism, u.Iterations, u.Salt, u.SaltedPassword)
		}
	}
	ctx, cancel := from.within(controllerTimeoutMillis)
	defer cancel()
	denial := from.Need(auth.Alter, auth.Cluster)
	errs := broker.WhereAllowed(asked.changes, func(c *cluster.UserChange) error { return cmp.Or(denial, asked.faults[c.Name]) },
		func(changes []cluster.UserChange) []error { return s.broker.Cluster.ChangeUsers(ctx, changes) })
	response := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for i, err := range errs {
		response.Results = append(response.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{
			User: asked.changes[i].Name, ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err),
		})
	}
	return response
}
