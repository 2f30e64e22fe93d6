package cluster

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// maxUsers take about 50 MB, or 200 MB with the longest names and salts.
const maxUsers = 100_000

var (
	errTooManyUsers = errcode.New(errcode.PolicyViolation, "the cluster has %d users, which is the limit", maxUsers)
	errNoCredential = errcode.New(errcode.ResourceNotFound, "the user has no such credential to delete")
)

// User is all that is stored of one user. It is never changed. As a record, it removes a user that has no credentials.
type User struct {
	Name        string           `json:"name"`
	Credentials auth.Credentials `json:"credentials,omitempty"`
}

// Credentials returns those of a user, or nil. They must not be modified.
func (im *Image) Credentials(user string) auth.Credentials {
	if u := im.users.get(user); u != nil {
		return u.Credentials
	}
	return nil
}

// HasUsers reports whether there is any.
func (im *Image) HasUsers() bool { return im.userCount > 0 }

// SortedUsers returns every user, in order of name.
func (im *Image) SortedUsers() []*User {
	return slices.SortedFunc(im.users.all(), func(a, b *User) int { return strings.Compare(a.Name, b.Name) })
}

func (im *Image) replaceUser(u *User) {
	if im.users.get(u.Name) != nil {
		im.users.delete(u.Name)
		im.userCount--
	}
	if len(u.Credentials) > 0 {
		im.users.set(u.Name, u)
		im.userCount++
	}
}

// UserChange asks to set and delete credentials of one user, whose name has passed auth.CheckUserName.
type UserChange struct {
	Name   string           `json:"name"`
	Set    auth.Credentials `json:"set"`
	Delete []string         `json:"delete"` // mechanisms
	// OnlyIfFirst makes the change do nothing in a cluster that has a user.
	OnlyIfFirst bool `json:"only_if_first"`
}

// ChangeUsers makes each change whole or not at all, and returns an error or nil for each.
func (c *Cluster) ChangeUsers(ctx context.Context, changes []UserChange) []error {
	return askEach(ctx, c, changingUsers, changes)
}

var changingUsers = &operation[[]UserChange, []refusal]{
	method: "change_users",
	run: func(o *office, changes *[]UserChange) (*[]refusal, error) {
		// A full disk must not keep anyone from being locked out.
		essential := !slices.ContainsFunc(*changes, func(c UserChange) bool { return len(c.Set) > 0 })
		refusals, err := o.carryOut(decideEach(o.image(), *changes, func(c *UserChange) string { return c.Name }, planUser), essential)
		return &refusals, err
	},
}

func planUser(im *Image, change *UserChange) (*record, error) {
	older := im.Credentials(change.Name)
	switch {
	case change.OnlyIfFirst && im.HasUsers():
		return nil, nil
	case older == nil && len(change.Set) > 0 && im.userCount >= maxUsers:
		return nil, errTooManyUsers
	}
	next := auth.Credentials{}
	maps.Copy(next, older)
	for _, mechanism := range change.Delete {
		if _, has := next[mechanism]; !has {
			return nil, errNoCredential
		}
		delete(next, mechanism)
	}
	maps.Copy(next, change.Set)
	return &record{UserReplaced: &User{Name: change.Name, Credentials: next}}, nil
}
