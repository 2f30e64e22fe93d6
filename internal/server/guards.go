package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/certs"
)

// guard is what stands before the ports of one name.
type guard struct {
	entrance     *auth.Entrance
	certificates *certs.Source // nil for plaintext
}

// guards are those of a whole broker.
type guards struct {
	byListener map[string]guard
	admin      guard
	// admitPeer is nil if every holder of a trusted certificate is a broker.
	admitPeer func(*x509.Certificate) error
}

// Check reads the certificates and rules as a start would.
func (l *Layout) Check() error {
	_, err := l.openGuards(slog.New(slog.DiscardHandler))
	return err
}

func (l *Layout) openGuards(logger *slog.Logger) (_ *guards, err error) {
	all := &guards{byListener: map[string]guard{}}
	for _, p := range l.Ports {
		switch _, opened := all.byListener[p.Listener]; {
		case p.Kind == AdminPort:
			access := l.Settings.Access
			all.admin, err = openGuard(&auth.Entrance{Listener: string(AdminPort), FailureDelay: access.FailureDelay}, access.PrincipalRules, p.TLS, logger)
		case p.Kind == ClusterPort:
			all.admitPeer, err = l.guardCluster(p)
		case !opened:
			s := p.Security
			all.byListener[p.Listener], err = openGuard(&auth.Entrance{
				Listener: p.Listener, Mechanisms: s.Mechanisms, PlainUsers: auth.HashPlainUsers(s.PlainUsers),
				SessionLifetime: s.SessionLifetime, MaxTokenBytes: s.MaxTokenBytes, FailureDelay: s.FailureDelay,
			}, s.PrincipalRules, p.TLS, logger)
		}
		if err != nil && p.Security != nil {
			return nil, fmt.Errorf("the listener %s: %w", p.Listener, err)
		} else if err != nil {
			return nil, fmt.Errorf("the %s port: %w", p.Kind, err)
		}
	}
	return all, nil
}

func openGuard(entrance *auth.Entrance, rules string, spec *certs.Spec, logger *slog.Logger) (g guard, err error) {
	if g.entrance = entrance; spec == nil {
		return g, nil
	}
	if entrance.PrincipalRules, err = parseRules(rules); err != nil {
		return g, err
	}
	g.certificates, err = certs.OpenServer(*spec, logger)
	return g, err
}

func parseRules(text string) (auth.PrincipalRules, error) {
	rules, err := auth.ParsePrincipalRules(text)
	if err != nil {
		return nil, fmt.Errorf("ssl.principal.mapping.rules: %w", err)
	}
	return rules, nil
}

// guardCluster finds now what every other broker would refuse this one for.
func (l *Layout) guardCluster(p Port) (admit func(*x509.Certificate) error, _ error) {
	if p.TLS == nil {
		return nil, nil
	}
	own, err := certs.OpenMutual(*p.TLS, nil)
	if err != nil || p.Listener == "" {
		return nil, err
	}
	if err := own.Leaf().VerifyHostname(p.Advertised.Host); err != nil {
		return nil, fmt.Errorf("brokers check each other's host names, whatever ssl.endpoint.identification.algorithm says, so issue a certificate for %s: %w", p.Advertised.Host, err)
	}
	if !l.Settings.Access.Authorize {
		return nil, nil
	}
	// A Kafka file may trust one authority for brokers and clients alike, and tell them apart by super.users.
	controller, err := l.Settings.Listener(p.Listener)
	if err != nil {
		return nil, err
	}
	var entrance auth.Entrance
	if entrance.PrincipalRules, err = parseRules(controller.PrincipalRules); err != nil {
		return nil, err
	}
	admit = func(leaf *x509.Certificate) error {
		user, err := entrance.UserOf(verified(leaf))
		if err == nil && !slices.Contains(l.Settings.Access.SuperUsers, "User:"+user) {
			err = fmt.Errorf("with ACLs on, only a super user is taken for a broker; if it is one, add User:%s to super.users on every broker", user)
		}
		return err
	}
	return admit, admit(own.Leaf())
}

// verified presents a certificate that has been verified, or none, as the connection that it came on.
func verified(leaf *x509.Certificate) *tls.ConnectionState {
	if leaf == nil {
		return nil
	}
	return &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{leaf}}}
}

func (s *Server) keepFresh(port string, source *certs.Source) {
	if source != nil {
		s.certificates[port] = source
	}
}

// ReloadCertificates reads every port's stores again. One that cannot be read stays as it was, and logs why.
func (s *Server) ReloadCertificates() (err error) {
	for _, source := range s.certificates {
		err = errors.Join(err, source.Reload())
	}
	return err
}

func (l *Layout) checkFirstUser(o *Options) error {
	first := o.FirstUser
	switch access := l.Settings.Access; {
	case first == User{}:
		return nil
	case first.Password == "":
		return errors.New("--first-user needs --first-password-file or PENSTOCK_FIRST_PASSWORD")
	case first.Name == "":
		return errors.New("a first password needs --first-user")
	case access.Authorize && !access.AllowWithoutACL && !slices.Contains(access.SuperUsers, "User:"+first.Name):
		l.notice("the first user has only the rights that ACLs give it; to let it manage them, add User:%s to super.users", first.Name)
	}
	if err := auth.CheckUserName(first.Name); err != nil {
		return fmt.Errorf("--first-user: %w", err)
	}
	return nil
}

func (l *Layout) ensureUsers(ctx context.Context, o Options, core *broker.Broker) error {
	if first := o.FirstUser; first.Name != "" {
		created, err := core.EnsureFirstUser(ctx, first.Name, first.Password)
		if err != nil {
			return fmt.Errorf("--first-user: %w", err)
		}
		if created {
			o.Logger.Info("made the first user", "user", first.Name)
		}
		return nil
	}
	needsStoredUsers := func(p Port) bool {
		return p.Security != nil && len(p.Security.Mechanisms) > 0 && len(p.Security.PlainUsers) == 0
	}
	if i := slices.IndexFunc(l.Ports, needsStoredUsers); i >= 0 && !core.Cluster.Image().HasUsers() {
		o.Logger.Warn("there are no users, so nobody can sign in; make one with --first-user", "listener", l.Ports[i].Listener)
	}
	return nil
}
