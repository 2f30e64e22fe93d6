package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/penstock-broker/penstock/internal/certs"
	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/clientsec"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// These flags each have a variable, such as PENSTOCK_TLS_CA. None of them holds a secret.
var (
	tlsFlags      = []string{"tls", "tls-ca", "tls-cert", "tls-key", "tls-server-name"}
	securityFlags = slices.Concat(tlsFlags, []string{"sasl-user", "sasl-mechanism", "sasl-password-file"})
)

// setting returns a flag's value if it was given, and otherwise its variable's.
func setting(cmd *cobra.Command, name string) string {
	if flag := cmd.Flag(name); flag.Changed {
		return flag.Value.String()
	}
	return os.Getenv("PENSTOCK_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
}

// AddTLSFlags adds the flags that LoadAdminTLS reads.
func AddTLSFlags(flags *pflag.FlagSet) {
	flags.Bool("tls", false, "connect with TLS, as each --tls-* flag also does ($PENSTOCK_TLS)")
	flags.String("tls-ca", "", "trust the authorities in `FILE` in place of the system's ($PENSTOCK_TLS_CA)")
	flags.String("tls-cert", "", "present the certificate in `FILE`, for mutual TLS ($PENSTOCK_TLS_CERT)")
	flags.String("tls-key", "", "the certificate's key, if it has a `FILE` of its own ($PENSTOCK_TLS_KEY)")
	flags.String("tls-server-name", "", "expect `NAME` in the broker's certificate in place of its host ($PENSTOCK_TLS_SERVER_NAME)")
}

// LoadAdminTLS returns nil unless a flag asks for TLS. The variables alone are about the clients' ports, and only fill in the rest.
func LoadAdminTLS(cmd *cobra.Command) (*tls.Config, error) {
	if !slices.ContainsFunc(tlsFlags, cmd.Flags().Changed) {
		return nil, nil
	}
	return loadTLS(cmd)
}

// loadTLS returns nil if neither flags nor variables ask for TLS.
func loadTLS(cmd *cobra.Command) (*tls.Config, error) {
	ca, cert, key, name := setting(cmd, "tls-ca"), setting(cmd, "tls-cert"), setting(cmd, "tls-key"), setting(cmd, "tls-server-name")
	wanted, err := strconv.ParseBool(cmp.Or(setting(cmd, "tls"), strconv.FormatBool(ca+cert+key+name != "")))
	switch flagged := slices.ContainsFunc(tlsFlags[1:], cmd.Flags().Changed); {
	case err != nil:
		return nil, usagef("PENSTOCK_TLS must be true or false")
	case !wanted && flagged && cmd.Flags().Changed("tls"):
		return nil, usagef("--tls=false cannot go with another --tls-* flag")
	case !wanted && (!flagged || ca+cert+key+name == ""):
		return nil, nil
	case key != "" && cert == "":
		return nil, usagef("--tls-key needs --tls-cert")
	}
	spec := certs.Spec{TrustStore: certs.TrustStore{File: ca}, KeyStore: certs.KeyStore{File: cert, KeyFile: key}}
	if ca != "" {
		spec.TrustStore.Password = os.Getenv("PENSTOCK_TLS_CA_PASSWORD")
	}
	if cert != "" {
		spec.KeyStore.Password = os.Getenv("PENSTOCK_TLS_KEY_PASSWORD")
	}
	source, err := certs.OpenClient(spec, nil)
	if err != nil {
		return nil, fmt.Errorf("TLS: %w", err)
	}
	config := source.Client()
	if config.ServerName = name; len(config.Certificates) > 0 {
		// Go would hold back a certificate from another authority than the broker names, and the refusal would say that there was none.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &config.Certificates[0], nil }
	}
	return config, nil
}

// security is how a command proves who it is, and checks whom it talks to.
type security struct {
	// silent forbids a prompt.
	silent bool
	loaded *remote.Access
}

func (s *security) addFlags(cmd *cobra.Command, flags *pflag.FlagSet) {
	AddTLSFlags(flags)
	flags.String("sasl-user", "", "authenticate as `NAME` ($PENSTOCK_SASL_USER)")
	flags.String("sasl-mechanism", "", "`SCRAM-SHA-512|SCRAM-SHA-256|PLAIN` (default $PENSTOCK_SASL_MECHANISM, or the first of these that the broker offers)")
	flags.String("sasl-password-file", "", "read that user's password from `FILE` (default $PENSTOCK_SASL_PASSWORD_FILE, $PENSTOCK_SASL_PASSWORD, or a prompt)")
	completeFlag(cmd, "sasl-mechanism", clientsec.Mechanisms...)
}

// load asks for the password at most once.
func (s *security) load(cmd *cobra.Command) (access remote.Access, err error) {
	if s.loaded != nil {
		return *s.loaded, nil
	}
	access.User, access.Mechanism = setting(cmd, "sasl-user"), strings.ToUpper(setting(cmd, "sasl-mechanism"))
	switch {
	case access.Mechanism != "" && !slices.Contains(clientsec.Mechanisms, access.Mechanism):
		return access, usagef("the SASL mechanism is %q and must be one of %s", access.Mechanism, strings.Join(clientsec.Mechanisms, ", "))
	case access.User == "" && (cmd.Flags().Changed("sasl-mechanism") || cmd.Flags().Changed("sasl-password-file")):
		return access, usagef("--sasl-mechanism and --sasl-password-file need --sasl-user")
	case access.User == "":
		access.Mechanism = ""
	}
	if access.TLS, err = loadTLS(cmd); err == nil && access.User != "" {
		source := passwordSource{flag: "sasl-password-file", file: setting(cmd, "sasl-password-file"), variable: "PENSTOCK_SASL_PASSWORD"}
		if !s.silent {
			source.prompts = []string{"Password for " + access.User + ": "}
		}
		access.Password, err = source.read(cmd)
	}
	if err == nil {
		s.loaded = &access
	}
	return access, err
}

// explainRefusal adds what to do to a failure of TLS or SASL, and returns nil for any other.
func explainRefusal(err error, access remote.Access) error {
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	_, misnamed := errors.AsType[x509.HostnameError](err)
	var remedy string
	switch {
	case errors.Is(err, clientsec.ErrNoTLS):
		remedy = "; add --tls, or --tls-ca"
	case errors.Is(err, clientsec.ErrNoUser):
		remedy = "; add --sasl-user"
	case untrusted:
		remedy = "; name its authority with --tls-ca"
	case misnamed:
		remedy = "; use one of its names in --broker or --tls-server-name"
	case errors.Is(err, clientsec.ErrRefused) && len(access.TLS.Certificates) == 0:
		remedy = "; it may want a certificate, with --tls-cert"
	case !errors.Is(err, clientsec.ErrTLS) && !errors.Is(err, clientsec.ErrAuthentication):
		return nil
	}
	return advise(err, "%s%s", strings.TrimPrefix(err.Error(), "ping: "), remedy)
}

// shutOut reports whether a broker has answered, and will not have this client.
func shutOut(err error) bool {
	code := errcode.Of(err)
	return errors.Is(err, clientsec.ErrTLS) || errors.Is(err, clientsec.ErrAuthentication) ||
		code == errcode.SaslAuthenticationFailed || code == errcode.TopicAuthorizationFailed
}

// administer makes the body of a command about users, ACLs or quotas. It says which right on the cluster the command needs.
func (t *target) administer(right string, work func(ctx context.Context, o *remote.Operator, args []string) error) func(*cobra.Command, []string) error {
	return t.run(func(ctx context.Context, args []string) error {
		o, err := ask(ctx, t, t.cluster.Operator)
		if err == nil {
			err = tell(ctx, t, o.Pin)
		}
		if err == nil {
			err = work(ctx, o, args)
		}
		switch errcode.Of(err) {
		case errcode.ClusterAuthorizationFailed:
			return advise(err, "not authorized: this needs the right %s on the cluster, or a super user", right)
		case errcode.SecurityDisabled:
			return advise(err, "the broker does not use ACLs; start it with authorizer.class.name and super.users set")
		default:
			return err
		}
	})
}
