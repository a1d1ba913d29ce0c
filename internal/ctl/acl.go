package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/acl"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// aclsPerRemoval keeps a request well within a broker's limits.
const aclsPerRemoval = 1000

func aclCommand() *cobra.Command {
	cmd := noun("acl", "Show and change who may do what", aclAddCommand(), aclListCommand(), aclRemoveCommand())
	cmd.Aliases = []string{"acls"}
	return cmd
}

// aclReport is an ACL in a table or in JSON.
type aclReport struct {
	Principal  string `json:"principal"`
	Permission string `json:"permission"`
	Operation  string `json:"operation"`
	Resource   string `json:"resource"`
	Pattern    string `json:"pattern"`
	Name       string `json:"name"`
	Host       string `json:"host"`
}

type aclReports []aclReport

func reportACLs(acls []metadata.ACL) aclReports {
	reports := aclReports{}
	for _, a := range acls {
		reports = append(reports, aclReport{
			a.Principal, aclWord(a.Permission.String()), aclWord(acl.OperationName(a.Operation)),
			aclWord(a.Resource.String()), aclWord(a.Pattern.String()), a.Name, a.Host,
		})
	}
	return reports
}

func (reports aclReports) write(w io.Writer, asJSON bool) error {
	if asJSON {
		return writeJSON(w, reports)
	}
	rows := table{{"PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "PATTERN", "NAME", "HOST"}}
	for _, r := range reports {
		rows = append(rows, []any{r.Principal, r.Permission, r.Operation, r.Resource, r.Pattern, r.Name, r.Host})
	}
	return rows.write(w)
}

// sortedACLs also drops repeats.
func sortedACLs(acls []metadata.ACL) []metadata.ACL {
	slices.SortFunc(acls, func(a, b metadata.ACL) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Permission, b.Permission), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Host, b.Host))
	})
	return slices.Compact(acls)
}

func aclAddCommand() *cobra.Command {
	var (
		conn   connection
		which  aclFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "add --principal PRINCIPAL RESOURCE OPERATIONS",
		Short: "Allow or deny operations",
		Long: `Add an ACL for each combination of the principals, hosts, resources and operations given, and print them. They allow unless
--deny is given, and hold for every host unless --host is. An ACL that denies outweighs all that allow.

RESOURCE is any of --topic, --group, --transactional-id and --cluster. OPERATIONS is --operation or the shorthands:
` + shorthandHelp,
		Example: `  kctl acl add --principal User:alice --producer --topic orders
  kctl acl add --principal User:billing --consumer --topic orders- --group billing- --pattern prefixed
  kctl acl add --principal User:ops --cluster --operation describe,describe-configs --host 10.1.0.0/16
  kctl acl add --principal 'User:*' --deny --operation delete --topic '*'`,
		Args: operands(0, 0),
	}
	which.addFlags(cmd, "literal", "prefixed")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		acls, err := which.acls(cmd)
		if err != nil {
			return err
		}
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			added, err := a.addACLs(ctx, acls)
			if len(added) == 0 {
				return err
			}
			return errors.Join(err, reportACLs(added).write(cmd.OutOrStdout(), asJSON))
		})
	}
	return cmd
}

// addACLs returns those that were added, and the first refusal.
func (a admin) addACLs(ctx context.Context, acls []metadata.ACL) (added []metadata.ACL, err error) {
	req := kmsg.NewPtrCreateACLsRequest()
	for _, one := range acls {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: one.Resource, ResourceName: one.Name, ResourcePatternType: one.Pattern,
			Principal: one.Principal, Host: one.Host, Operation: one.Operation, PermissionType: one.Permission,
		})
	}
	resp, err := req.RequestWith(ctx, a.raw)
	if err != nil {
		return nil, err
	}
	if len(resp.Results) != len(acls) {
		return nil, fmt.Errorf("the broker gave %d answers for %s", len(resp.Results), count(len(acls), "ACL"))
	}
	for i, result := range resp.Results {
		if err = cmp.Or(err, wire.ErrorFor(result.ErrorCode, result.ErrorMessage)); result.ErrorCode == 0 {
			added = append(added, acls[i])
		}
	}
	return added, err
}

func aclListCommand() *cobra.Command {
	var (
		conn   connection
		which  aclFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List ACLs",
		Long: `List the ACLs that fit all the flags given. With --pattern match, a name finds every ACL that bears on that resource: literal,
prefixed or for *. With any, it finds the literal and prefixed ACLs of exactly that name. Principals, hosts and operations are
compared as written, so User:alice does not find the ACLs of User:*.`,
		Example: `  kctl acl list
  kctl acl list --topic orders
  kctl acl list --principal User:alice --principal 'User:*' --json`,
		Args: operands(0, 0),
	}
	which.addFlags(cmd, "match", "any", "literal", "prefixed")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filters, err := which.filters(cmd)
		if err != nil {
			return err
		}
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			acls, err := a.findACLs(ctx, filters)
			if err != nil {
				return err
			}
			return reportACLs(acls).write(cmd.OutOrStdout(), asJSON)
		})
	}
	return cmd
}

func (a admin) findACLs(ctx context.Context, filters []kmsg.DescribeACLsRequest) (found []metadata.ACL, err error) {
	for _, filter := range filters {
		resp, err := filter.RequestWith(ctx, a.raw)
		if err == nil {
			err = wire.ErrorFor(resp.ErrorCode, resp.ErrorMessage)
		}
		if err != nil {
			return nil, err
		}
		for _, r := range resp.Resources {
			for _, entry := range r.ACLs {
				found = append(found, metadata.ACL{
					Resource: r.ResourceType, Pattern: r.ResourcePatternType, Name: r.ResourceName,
					Principal: entry.Principal, Host: entry.Host, Operation: entry.Operation, Permission: entry.PermissionType,
				})
			}
		}
	}
	return sortedACLs(found), nil
}

// aclRemoval is the ACLs that a removal would take, or took.
type aclRemoval struct {
	Applied bool       `json:"applied"`
	ACLs    aclReports `json:"acls"`

	acls []metadata.ACL
}

func (r *aclRemoval) write(w io.Writer) error { return r.ACLs.write(w, false) }

func (r *aclRemoval) invitation() string {
	if len(r.acls) == 0 {
		return ""
	}
	return "remove " + count(len(r.acls), "ACL")
}

func aclRemoveCommand() *cobra.Command {
	var (
		f             proposalFlags
		which         aclFlags
		all, ifExists bool
	)
	cmd := &cobra.Command{
		Use:   "remove",
		Short: "Remove ACLs",
		Long: `Print the ACLs that fit all the flags given, and with --yes remove them. The flags of an add find what it added. A flag that is
left out matches anything, so a removal that names neither a principal nor a resource needs --all.

` + shorthandHelp,
		Example: `  kctl acl remove --principal User:alice --producer --topic orders --yes
  kctl acl remove --principal User:billing
  kctl acl remove --topic orders- --pattern prefixed --deny --yes`,
		Args: operands(0, 0),
	}
	which.addFlags(cmd, "literal", "prefixed", "any", "match")
	cmd.Flags().BoolVar(&all, "all", false, "whatever their principal and resource")
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if no ACL matches")
	f.addFlags(cmd, "remove them")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filters, err := which.filters(cmd)
		if err != nil {
			return err
		}
		if narrow := len(which.principals)+len(which.resources()) > 0; narrow == all {
			return errors.New("pass either --all, or a --principal or a resource such as --topic")
		}
		return propose(cmd, &f, func(ctx context.Context, a admin) (*aclRemoval, error) {
			acls, err := a.findACLs(ctx, filters)
			if err == nil && len(acls) == 0 && !ifExists {
				err = errors.New("no ACL matches; see `kctl acl list`, and give a prefixed ACL's name with --pattern prefixed")
			}
			return &aclRemoval{ACLs: reportACLs(acls), acls: acls}, err
		}, admin.removeACLs)
	}
	return cmd
}

// removeACLs names each ACL in full, so that it removes none but those that are shown.
func (a admin) removeACLs(ctx context.Context, r *aclRemoval) error {
	done := 0
	for part := range slices.Chunk(r.acls, aclsPerRemoval) {
		req := kmsg.NewPtrDeleteACLsRequest()
		for _, one := range part {
			req.Filters = append(req.Filters, kmsg.DeleteACLsRequestFilter{
				ResourceType: one.Resource, ResourceName: &one.Name, ResourcePatternType: one.Pattern,
				Principal: &one.Principal, Host: &one.Host, Operation: one.Operation, PermissionType: one.Permission,
			})
		}
		resp, err := req.RequestWith(ctx, a.raw)
		for i := 0; err == nil && i < len(resp.Results); i++ {
			err = wire.ErrorFor(resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage)
		}
		if err != nil && done > 0 {
			return fmt.Errorf("removed %d of %d ACLs, and then: %w", done, len(r.acls), err)
		} else if err != nil {
			return err
		}
		done += len(part)
	}
	r.Applied = true
	return nil
}

// principalCandidates offers those that have an ACL or a password.
func principalCandidates(ctx context.Context, cmd *cobra.Command, f *controllerFlags) (found []candidate, err error) {
	found, _ = userCandidates(ctx, cmd, f) // The ACLs may still be of use.
	for i := range found {
		found[i].word = "User:" + found[i].word
	}
	err = f.withAdmin(ctx, func(ctx context.Context, a admin) error {
		acls, err := a.findACLs(ctx, []kmsg.DescribeACLsRequest{{
			ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
			Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
		}})
		for _, one := range acls {
			found = append(found, candidate{word: one.Principal})
		}
		return err
	})
	slices.SortFunc(found, func(a, b candidate) int { return cmp.Compare(a.word, b.word) })
	return slices.Compact(found), err
}
