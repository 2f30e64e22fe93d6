package remote

import (
	"cmp"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/clientsec"
)

// User is a user and the mechanisms for which the cluster has a hash of its password.
type User struct {
	Name        string       `json:"name"`
	Credentials []Credential `json:"credentials"`
}

// Credential describes a stored hash.
type Credential struct {
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

// scramMechanisms and scramHashes go by Kafka's numbers, which start at 1.
var (
	scramMechanisms = []string{1: clientsec.ScramSHA256, 2: clientsec.ScramSHA512}
	scramHashes     = []func() hash.Hash{1: sha256.New, 2: sha512.New}
)

// Pin has one connection take every request about users, ACLs and quotas. It
// stays authenticated while its user's password changes. Call it before those methods.
func (o *Operator) Pin(ctx context.Context) error {
	described, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, o.cluster.client)
	if err != nil {
		return err
	}
	err = errMiscounted
	for _, b := range described.Brokers {
		o.through = o.cluster.client.Broker(int(b.NodeID))
		if _, err = (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, o.through); err == nil {
			break
		}
	}
	return err
}

// Users returns, by name, those of the named users that exist, or all if there are no names.
func (o *Operator) Users(ctx context.Context, names ...string) ([]User, error) {
	return usersAt(ctx, o.through, names...)
}

func usersAt(ctx context.Context, broker kmsg.Requestor, names ...string) ([]User, error) {
	// Kafka never answers a null list that it denies.
	request := &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{}}
	for _, name := range names {
		request.Users = append(request.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
	}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return nil, coded(err, "")
	}
	users, err := []User{}, refusal(response.ErrorCode, response.ErrorMessage)
	for _, result := range response.Results {
		if result.ErrorCode == kerr.ResourceNotFound.Code {
			continue
		}
		err = cmp.Or(err, refusal(result.ErrorCode, result.ErrorMessage))
		user := User{Name: result.User}
		for _, info := range result.CredentialInfos {
			if info.Mechanism > 0 && int(info.Mechanism) < len(scramMechanisms) {
				user.Credentials = append(user.Credentials, Credential{scramMechanisms[info.Mechanism], info.Iterations})
			}
		}
		slices.SortFunc(user.Credentials, func(a, b Credential) int { return cmp.Compare(a.Mechanism, b.Mechanism) })
		users = append(users, user)
	}
	slices.SortFunc(users, func(a, b User) int { return cmp.Compare(a.Name, b.Name) })
	return users, err
}

// SetPassword stores a hash for each of the user's credentials. The password itself is not sent.
func (o *Operator) SetPassword(ctx context.Context, user User, password string) error {
	err := o.alterCredentials(ctx, user, func(r *kmsg.AlterUserSCRAMCredentialsRequest, mechanism int8, iterations int32) error {
		salt, hash := []byte(rand.Text()), scramHashes[mechanism]
		salted, err := pbkdf2.Key(hash, password, salt, int(iterations), hash().Size())
		r.Upsertions = []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{Name: user.Name, Mechanism: mechanism, Iterations: iterations, Salt: salt, SaltedPassword: salted}}
		return err
	})
	if err == nil {
		o.awaitCredentials(ctx, user.Name, len(user.Credentials))
	}
	return err
}

// DeleteUser deletes the user's credentials.
func (o *Operator) DeleteUser(ctx context.Context, user User) error {
	err := o.alterCredentials(ctx, user, func(r *kmsg.AlterUserSCRAMCredentialsRequest, mechanism int8, _ int32) error {
		r.Deletions = []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: user.Name, Mechanism: mechanism}}
		return nil
	})
	if err == nil {
		o.awaitCredentials(ctx, user.Name, 0)
	}
	return err
}

// alterCredentials makes a request for each credential, since one may name a user only once.
func (o *Operator) alterCredentials(ctx context.Context, user User, fill func(r *kmsg.AlterUserSCRAMCredentialsRequest, mechanism int8, iterations int32) error) error {
	for i, c := range user.Credentials {
		request := &kmsg.AlterUserSCRAMCredentialsRequest{}
		if err := fill(request, int8(slices.Index(scramMechanisms, c.Mechanism)), c.Iterations); err != nil {
			return err
		}
		response, err := request.RequestWith(ctx, o.through)
		switch {
		case err != nil:
			err = coded(err, "")
		case len(response.Results) != 1:
			err = errMiscounted
		case response.Results[0].ErrorCode != kerr.ResourceNotFound.Code: // which an earlier attempt has deleted
			err = refusal(response.Results[0].ErrorCode, response.Results[0].ErrorMessage)
		}
		if err != nil && i > 0 {
			return fmt.Errorf("done for %s, but not for %s: %w", user.Credentials[0].Mechanism, c.Mechanism, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *Operator) awaitCredentials(ctx context.Context, name string, count int) {
	o.cluster.awaitEveryBroker(ctx, func(ctx context.Context, broker kmsg.Requestor) bool {
		users, err := usersAt(ctx, broker, name)
		return err != nil || len(users) == 0 && count == 0 || len(users) == 1 && len(users[0].Credentials) == count
	})
}
