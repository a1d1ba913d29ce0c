package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/sasl"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

var scramMechanisms = []string{metadata.ScramSHA256.String(), metadata.ScramSHA512.String()}

func userCommand() *cobra.Command {
	cmd := noun("user", "Manage the users who log in by SCRAM", userSetCommand(), userListCommand(), userDeleteCommand())
	cmd.Aliases = []string{"users"}
	for _, verb := range cmd.Commands() {
		verb.ValidArgsFunction = fromCluster(userCandidates)
	}
	return cmd
}

// credentialReport is all that a cluster tells of a credential.
type credentialReport struct {
	User       string `json:"user"`
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

func writeCredentials(w io.Writer, reports []credentialReport, asJSON bool) error {
	if asJSON {
		return writeJSON(w, append([]credentialReport{}, reports...))
	}
	rows := table{{"USER", "MECHANISM", "ITERATIONS"}}
	for _, r := range reports {
		rows = append(rows, []any{r.User, r.Mechanism, r.Iterations})
	}
	return rows.write(w)
}

func mechanismFlag(cmd *cobra.Command, mechanisms *[]string) {
	cmd.Flags().StringSliceVarP(mechanisms, "mechanism", "m", slices.Clone(scramMechanisms), "the mechanisms, as `NAME,...`")
	_ = cmd.RegisterFlagCompletionFunc("mechanism", choices(scramMechanisms...)) // The flag exists.
}

func checkMechanisms(mechanisms []string) error {
	if len(mechanisms) == 0 {
		return errors.New("--mechanism is empty: want " + alternatives(scramMechanisms))
	}
	return chooseEach("mechanism", mechanisms, scramMechanisms)
}

func userSetCommand() *cobra.Command {
	var (
		conn       connection
		source     passwordFlags
		mechanisms []string
		iterations int32
		asJSON     bool
	)
	cmd := &cobra.Command{
		Use:   "set USER (--password-stdin | --password-file FILE | --password-env NAME)",
		Short: "Add a user, or change a password",
		Long: `Add a user, or change a password. A mechanism that --mechanism leaves out keeps the password that it had. Line ends after the
password are dropped.

The cluster is sent a salted hash, which is enough to log in with, so use a listener with TLS. In ACLs the user is User:USER.`,
		Example: `  kctl user set alice --password-file alice.password
  kctl user set alice --password-env ALICE_PASSWORD --mechanism SCRAM-SHA-512
  kctl user set alice --password-stdin < /run/secrets/alice`,
		// A second argument is likely to be a password, so it is not quoted.
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("want one argument, the user's name; usage: %s", cmd.UseLine())
			}
			return nil
		},
	}
	source.addFlags(cmd)
	mechanismFlag(cmd, &mechanisms)
	cmd.Flags().Int32Var(&iterations, "iterations", accessapi.MinIterations, fmt.Sprintf("hash it for `N` rounds, at most %d", accessapi.MaxIterations))
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if name, isPrincipal := strings.CutPrefix(args[0], "User:"); isPrincipal {
			return fmt.Errorf("%q is a principal; the user's name is %q", args[0], name)
		}
		if err := checkMechanisms(mechanisms); err != nil {
			return err
		}
		password, err := source.read(cmd)
		if err != nil {
			return err
		}
		var upsertions []accessapi.Upsertion
		for _, mechanism := range mechanisms {
			u := accessapi.Upsertion{Name: args[0], Mechanism: int8(metadata.ScramMechanismNamed(mechanism)), Iterations: iterations, Salt: sasl.NewSalt()}
			if err := accessapi.SaltPassword(&u, password); err != nil {
				return err
			}
			upsertions = append(upsertions, u)
		}
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			set, err := a.setCredentials(ctx, upsertions)
			if len(set) == 0 {
				return err
			}
			return errors.Join(err, writeCredentials(cmd.OutOrStdout(), set, asJSON))
		})
	}
	return cmd
}

// setCredentials returns those that it set. A request can change only one credential of a user.
func (a admin) setCredentials(ctx context.Context, upsertions []accessapi.Upsertion) (set []credentialReport, err error) {
	for _, u := range upsertions {
		mechanism := metadata.ScramMechanism(u.Mechanism).String()
		if err := a.alterCredential(ctx, &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []accessapi.Upsertion{u}}); err != nil {
			return set, fmt.Errorf("cannot set the %s password of %q: %w", mechanism, u.Name, err)
		}
		set = append(set, credentialReport{u.Name, mechanism, u.Iterations})
	}
	return set, nil
}

func (a admin) alterCredential(ctx context.Context, req *kmsg.AlterUserSCRAMCredentialsRequest) error {
	resp, err := req.RequestWith(ctx, a.raw)
	if err != nil {
		return err
	}
	result, err := only(resp.Results)
	if err != nil {
		return err
	}
	return wire.ErrorFor(result.ErrorCode, result.ErrorMessage)
}

func userListCommand() *cobra.Command {
	var (
		conn   connection
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "list [USER...]",
		Short: "List users and their mechanisms",
		Long:  "List the SCRAM users and their mechanisms. Those who log in by PLAIN, a token or a certificate are not kept in the cluster.",
		Example: `  kctl user list
  kctl user list alice --json`,
	}
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			reports, err := a.listCredentials(ctx, names)
			if err != nil {
				return err
			}
			return writeCredentials(cmd.OutOrStdout(), reports, asJSON)
		})
	}
	return cmd
}

func (a admin) listCredentials(ctx context.Context, names []string) (reports []credentialReport, err error) {
	req := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
	}
	resp, err := req.RequestWith(ctx, a.raw)
	if err == nil {
		err = wire.ErrorFor(resp.ErrorCode, resp.ErrorMessage)
	}
	if err != nil {
		return nil, err
	}
	for _, result := range resp.Results {
		if result.ErrorCode == kerr.ResourceNotFound.Code {
			return nil, wire.Errorf(kerr.ResourceNotFound, "user %q does not exist; see `kctl user list`", result.User)
		} else if result.ErrorCode != 0 {
			return nil, wire.ErrorFor(result.ErrorCode, result.ErrorMessage)
		}
		for _, info := range result.CredentialInfos {
			reports = append(reports, credentialReport{result.User, metadata.ScramMechanism(info.Mechanism).String(), info.Iterations})
		}
	}
	return reports, nil
}

func userDeleteCommand() *cobra.Command {
	var (
		f          deletionFlags
		mechanisms []string
	)
	cmd := &cobra.Command{
		Use:   "delete USER...",
		Short: "Delete users' passwords",
		Long: `Delete users' passwords. Without --yes, kctl only checks. Their ACLs and quotas stay, and so do their connections, until these
must log in again (connections.max.reauth.ms). To shut a user out at once, remove the user's ACLs too.`,
		Example: `  kctl user delete alice --yes
  kctl user delete alice --mechanism SCRAM-SHA-256 --yes`,
		Args: operands(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, names []string) error {
			if err := checkMechanisms(mechanisms); err != nil {
				return err
			}
			what := "user"
			if len(mechanisms) == 1 {
				what = "the " + mechanisms[0] + " credential of"
			}
			return f.run(cmd, deletion{what: what, loss: "the password", absent: []error{kerr.ResourceNotFound},
				check: func(a admin, ctx context.Context, name string) error {
					return a.checkCredentials(ctx, name, mechanisms)
				},
				remove: func(a admin, ctx context.Context, name string) error {
					return a.deleteCredentials(ctx, name, mechanisms)
				},
			}, names)
		},
	}
	mechanismFlag(cmd, &mechanisms)
	f.addFlags(cmd, "succeed if a user does not exist")
	return cmd
}

func noPassword(name string, mechanisms []string) error {
	return wire.Errorf(kerr.ResourceNotFound, "user %q has no %s password; see `kctl user list`", name, alternatives(mechanisms))
}

func (a admin) checkCredentials(ctx context.Context, name string, mechanisms []string) error {
	has, err := a.listCredentials(ctx, []string{name})
	if err == nil && !slices.ContainsFunc(has, func(r credentialReport) bool { return slices.Contains(mechanisms, r.Mechanism) }) {
		return noPassword(name, mechanisms)
	}
	return err
}

func (a admin) deleteCredentials(ctx context.Context, name string, mechanisms []string) error {
	outcome := noPassword(name, mechanisms)
	for _, mechanism := range mechanisms {
		err := a.alterCredential(ctx, &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{
			{Name: name, Mechanism: int8(metadata.ScramMechanismNamed(mechanism))},
		}})
		if err == nil {
			outcome = nil
		} else if !errors.Is(err, kerr.ResourceNotFound) {
			return fmt.Errorf("cannot delete the %s password of %q: %w", mechanism, name, err)
		}
	}
	return outcome
}

func userCandidates(ctx context.Context, _ *cobra.Command, f *controllerFlags) (found []candidate, err error) {
	err = f.withAdmin(ctx, func(ctx context.Context, a admin) error {
		reports, err := a.listCredentials(ctx, nil)
		for _, r := range reports {
			found = append(found, candidate{word: r.User})
		}
		return err
	})
	return slices.Compact(found), err
}
