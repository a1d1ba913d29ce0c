package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/wire"
)

const entityHelp = `ENTITY is a user, a client ID, both, or an address: --user, --client-id or --ip with a name, or --default-user,
--default-client-id or --default-ip for each one that has no quota of its own.`

var (
	quotaEntityTypes = []string{accessapi.EntityUser, accessapi.EntityClientID, accessapi.EntityIP}
	quotaNames       = []string{
		accessapi.ProducerByteRate, accessapi.ConsumerByteRate, accessapi.RequestPercentage, accessapi.ControllerMutationRate, accessapi.ConnectionCreationRate,
	}
)

func quotaCommand() *cobra.Command {
	cmd := noun("quota", "Limit what users, clients and addresses may use", quotaSetCommand(), quotaListCommand(), quotaDeleteCommand())
	cmd.Aliases = []string{"quotas"}
	return cmd
}

// quotaEntity maps the type of each part to its name, which is nil for the default.
type quotaEntity map[string]*string

func addEntityFlags(cmd *cobra.Command) {
	cmd.Flags().StringP(accessapi.EntityUser, "u", "", "the `USER` of this name")
	cmd.Flags().String(accessapi.EntityClientID, "", "the clients with this `CLIENT-ID`")
	cmd.Flags().String(accessapi.EntityIP, "", "this `ADDRESS`")
	for _, part := range quotaEntityTypes {
		cmd.Flags().Bool("default-"+part, false, "the default for every "+part)
		demand(cmd, atMostOne, part, "default-"+part)
	}
	_ = cmd.RegisterFlagCompletionFunc(accessapi.EntityUser, fromCluster(userCandidates)) // The flag exists.
}

var errNoEntity = errors.New("pass --user, --client-id or --ip, or one of their --default- forms")

func entityOf(cmd *cobra.Command) quotaEntity {
	e := quotaEntity{}
	for _, part := range quotaEntityTypes {
		if name, _ := cmd.Flags().GetString(part); cmd.Flags().Changed(part) {
			e[part] = &name
		} else if isDefault, _ := cmd.Flags().GetBool("default-" + part); isDefault {
			e[part] = nil
		}
	}
	return e
}

func (e quotaEntity) cells() (cells []any) {
	for _, part := range quotaEntityTypes {
		switch name, present := e[part]; {
		case !present:
			cells = append(cells, absent)
		case name == nil:
			cells = append(cells, "(default)")
		case *name == absent || *name == "(default)":
			cells = append(cells, strconv.Quote(*name))
		default:
			cells = append(cells, *name)
		}
	}
	return cells
}

// quotaReport is an entity's quotas in a table or in JSON.
type quotaReport struct {
	Entity quotaEntity        `json:"entity"`
	Quotas map[string]float64 `json:"quotas"`
}

// quotaChange is what set or delete does, and their JSON.
type quotaChange struct {
	Applied bool `json:"applied"`
	quotaReport
}

func (c quotaChange) write(w io.Writer, asJSON bool) error {
	if asJSON {
		return writeJSON(w, c)
	}
	return writeQuotas(w, []quotaReport{c.quotaReport}, false)
}

func writeQuotas(w io.Writer, reports []quotaReport, asJSON bool) error {
	if asJSON {
		return writeJSON(w, append([]quotaReport{}, reports...))
	}
	rows := table{{"USER", "CLIENT-ID", "IP", "QUOTA", "VALUE"}}
	for _, r := range reports {
		for _, name := range slices.Sorted(maps.Keys(r.Quotas)) {
			rows = append(rows, append(r.Entity.cells(), name, strconv.FormatFloat(r.Quotas[name], 'f', -1, 64)))
		}
	}
	return rows.write(w)
}

func parseQuotaName(text string) (string, error) {
	name := strings.ToLower(strings.NewReplacer("-", "_", ".", "_").Replace(strings.TrimSpace(text)))
	if !slices.Contains(quotaNames, name) {
		return "", fmt.Errorf("quota %q: want %s", text, alternatives(quotaNames))
	}
	return name, nil
}

func parseQuotas(args []string) (map[string]float64, error) {
	assignments, err := parseAssignments("quota", args)
	quotas := map[string]float64{}
	for _, a := range assignments {
		name, err := parseQuotaName(a.name)
		if err != nil {
			return nil, err
		}
		if _, repeated := quotas[name]; repeated {
			return nil, fmt.Errorf("quota %s is given twice", name)
		}
		if quotas[name], err = strconv.ParseFloat(strings.TrimSpace(a.value), 64); err != nil {
			return nil, fmt.Errorf("quota %s=%q: want a plain number, such as 1048576", name, a.value)
		}
	}
	return quotas, err
}

func quotaSetCommand() *cobra.Command {
	var (
		conn           connection
		dryRun, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "set ENTITY NAME=VALUE...",
		Short: "Set quotas",
		Long: `Set quotas, with no restart. If one is refused, none is set. Each broker applies a quota by itself.

` + entityHelp + `

Users and clients have producer_byte_rate and consumer_byte_rate, in bytes a second; request_percentage, of one thread's time; and
controller_mutation_rate, in partitions created or deleted a second. An address has connection_creation_rate, in connections a second.`,
		Example: `  kctl quota set --user alice producer_byte_rate=1048576 consumer_byte_rate=2097152
  kctl quota set --default-user --default-client-id request_percentage=50
  kctl quota set --ip 10.1.2.3 connection_creation_rate=10`,
		Args: operands(1, math.MaxInt),
		ValidArgsFunction: cobra.FixedCompletions(strings.Fields(strings.Join(quotaNames, "= ")+"="),
			cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace),
	}
	addEntityFlags(cmd)
	dryRunFlag(cmd, &dryRun)
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		entity := entityOf(cmd)
		if len(entity) == 0 {
			return errNoEntity
		}
		quotas, err := parseQuotas(args)
		if err != nil {
			return err
		}
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			set := quotaReport{entity, quotas}
			if err := a.alterQuotas(ctx, set, false, dryRun); err != nil {
				return err
			}
			if dryRun {
				defer cmd.PrintErrln("The cluster would accept this. Nothing was changed.")
			}
			return quotaChange{!dryRun, set}.write(cmd.OutOrStdout(), asJSON)
		})
	}
	return cmd
}

func (a admin) alterQuotas(ctx context.Context, r quotaReport, remove, dryRun bool) error {
	var entry kmsg.AlterClientQuotasRequestEntry
	for part, name := range r.Entity {
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: part, Name: name})
	}
	for _, name := range slices.Sorted(maps.Keys(r.Quotas)) {
		entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: name, Value: r.Quotas[name], Remove: remove})
	}
	resp, err := (&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}, ValidateOnly: dryRun}).RequestWith(ctx, a.raw)
	if err != nil {
		return err
	}
	result, err := only(resp.Entries)
	if err != nil {
		return err
	}
	return wire.ErrorFor(result.ErrorCode, result.ErrorMessage)
}

func quotaListCommand() *cobra.Command {
	var (
		conn   connection
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List quotas",
		Long:  "List the quotas of every entity, or of those that have the parts given. In JSON, the name of a default is null.",
		Example: `  kctl quota list
  kctl quota list --user alice --json`,
		Args: operands(0, 0),
	}
	addEntityFlags(cmd)
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			reports, err := a.findQuotas(ctx, entityOf(cmd), false)
			if err != nil {
				return err
			}
			return writeQuotas(cmd.OutOrStdout(), reports, asJSON)
		})
	}
	return cmd
}

// findQuotas also finds the entities that have more parts than e, unless it is strict.
func (a admin) findQuotas(ctx context.Context, e quotaEntity, strict bool) (reports []quotaReport, err error) {
	req := &kmsg.DescribeClientQuotasRequest{Strict: strict}
	for part, name := range e {
		component := kmsg.DescribeClientQuotasRequestComponent{EntityType: part, MatchType: kmsg.QuotasMatchTypeExact, Match: name}
		if name == nil {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		}
		req.Components = append(req.Components, component)
	}
	resp, err := req.RequestWith(ctx, a.raw)
	if err != nil {
		return nil, err
	}
	for _, entry := range resp.Entries {
		r := quotaReport{quotaEntity{}, map[string]float64{}}
		for _, part := range entry.Entity {
			r.Entity[part.Type] = part.Name
		}
		for _, value := range entry.Values {
			r.Quotas[value.Key] = value.Value
		}
		reports = append(reports, r)
	}
	slices.SortFunc(reports, func(a, b quotaReport) int {
		return slices.CompareFunc(a.Entity.cells(), b.Entity.cells(), func(x, y any) int { return cmp.Compare(x.(string), y.(string)) })
	})
	return reports, wire.ErrorFor(resp.ErrorCode, resp.ErrorMessage)
}

func quotaDeleteCommand() *cobra.Command {
	var f deletionFlags
	cmd := &cobra.Command{
		Use:   "delete ENTITY [NAME...]",
		Short: "Delete quotas",
		Long: `Delete the named quotas of one entity, or all that it has. The next most specific entity's quota then applies. Without --yes,
kctl only shows them.

` + entityHelp,
		Example: `  kctl quota delete --user alice producer_byte_rate --yes
  kctl quota delete --default-client-id --yes`,
		ValidArgsFunction: choices(quotaNames...),
	}
	addEntityFlags(cmd)
	f.addFlags(cmd, "succeed if a quota is not set")

	cmd.RunE = func(cmd *cobra.Command, names []string) (err error) {
		entity := entityOf(cmd)
		if len(entity) == 0 {
			return errNoEntity
		}
		for i := range names {
			if names[i], err = parseQuotaName(names[i]); err != nil {
				return err
			}
		}
		return f.conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			doomed, err := a.pickQuotas(ctx, entity, names, f.ifExists)
			switch {
			case err != nil:
				return err
			case len(doomed.Quotas) == 0:
			case !f.yes:
				defer invite(cmd, "delete %s", count(len(doomed.Quotas), "quota"))
			default:
				if err := a.alterQuotas(ctx, doomed, true, false); err != nil {
					return err
				}
			}
			return quotaChange{f.yes, doomed}.write(cmd.OutOrStdout(), f.asJSON)
		})
	}
	return cmd
}

// pickQuotas returns the named quotas of exactly e, and takes no names to mean all.
func (a admin) pickQuotas(ctx context.Context, e quotaEntity, names []string, ifExists bool) (quotaReport, error) {
	found, err := a.findQuotas(ctx, e, true)
	picked := orElse(found, quotaReport{e, map[string]float64{}})[0]
	maps.DeleteFunc(picked.Quotas, func(name string, _ float64) bool { return len(names) > 0 && !slices.Contains(names, name) })
	if err != nil || ifExists {
		return picked, err
	}
	for _, name := range names {
		if _, isSet := picked.Quotas[name]; !isSet {
			return picked, fmt.Errorf("%s is not set for exactly this entity; see `kctl quota list`", name)
		}
	}
	if len(picked.Quotas) == 0 {
		return picked, errors.New("no quota is set for exactly this entity; see `kctl quota list`")
	}
	return picked, nil
}
