package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/metadata"
)

func storageCommand() *cobra.Command {
	return noun("storage", "Format and inspect a node's data directories",
		storageFormatCommand(), storageInfoCommand(), storageRandomUUIDCommand())
}

var errNoNodeFile = errors.New("--config is missing: give the node's properties file")

// nodeFile is the flags that name a node's settings.
type nodeFile struct {
	path      string
	overrides []string
}

func (n *nodeFile) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&n.path, "config", "c", "", "the node's properties `FILE`")
	cmd.Flags().StringArrayVar(&n.overrides, "override", nil, "a setting that replaces the file's, as `NAME=VALUE`; may be repeated")
}

func (n *nodeFile) load(cmd *cobra.Command) (*config.Config, error) {
	if n.path == "" {
		return nil, errNoNodeFile
	}
	cfg, err := config.Load(n.path, n.overrides, config.RoleAny)
	if err != nil {
		return nil, err
	}
	for _, warning := range cfg.Warnings {
		warn(cmd.ErrOrStderr(), "%s", warning)
	}
	return cfg, nil
}

// directoryReport is a directory in the JSON of format and info.
type directoryReport struct {
	Path        string      `json:"path"`
	Role        config.Role `json:"role"`
	ClusterID   *string     `json:"clusterId"`
	NodeID      *int32      `json:"nodeId"`
	DirectoryID *string     `json:"directoryId"`
	Problem     string      `json:"problem,omitempty"`
}

func inspectDirectories(cfg *config.Config) (reports []directoryReport, firstProblem error) {
	for _, s := range datadir.Inspect(cfg) {
		report := directoryReport{Path: s.Path, Role: s.Role}
		if id := s.Identity; id != nil {
			report.ClusterID, report.NodeID, report.DirectoryID = &id.ClusterID, &id.NodeID, new(id.DirectoryID.String())
		}
		if s.Problem != nil {
			report.Problem, firstProblem = s.Problem.Error(), cmp.Or(firstProblem, s.Problem)
		}
		reports = append(reports, report)
	}
	return reports, firstProblem
}

func storageFormatCommand() *cobra.Command {
	var (
		file                    nodeFile
		clusterID, initial      string
		founding                datadir.Founding
		levels                  levelFlags
		users                   firstUserFlags
		ignoreFormatted, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "format --config FILE --cluster-id ID",
		Short: "Prepare a new node's data directories",
		Long: `Prepare a new node's data directories. Give every node of a cluster the same cluster ID.

Formatting never overwrites data, and writes nothing unless every directory passes its checks.

A controller whose file has no controller.quorum.voters needs --standalone, --initial-controllers or --no-initial-controllers.
The first two found a quorum, and are for a new cluster only. The last is for a controller that joins one, or has a new disk.

--feature counts only on the controllers of a new cluster. To change a level later, use kctl feature.

--add-scram counts only on controllers too; give each the same. Its mechanism is SCRAM-SHA-256 or SCRAM-SHA-512. It also takes
iterations, and salt and saltedpassword in base64. Only hashes are stored. To change users later, use kctl user.`,
		Example: `  kctl storage format --config broker.properties --cluster-id q1Sh-9_ISia_zwGINzRvyQ
  kctl storage format -c controller.properties -t "$CLUSTER_ID" --ignore-formatted
  kctl storage format -c controller.properties -t "$CLUSTER_ID" --no-initial-controllers
  kctl storage format -c controller.properties -t "$CLUSTER_ID" --add-scram 'SCRAM-SHA-256=[name=admin,password=secret]'`,
		Args: operands(0, 0),
	}
	file.addFlags(cmd)
	cmd.Flags().StringVarP(&clusterID, "cluster-id", "t", "", "the cluster's `ID`, from kctl storage random-uuid")
	cmd.Flags().BoolVarP(&ignoreFormatted, "ignore-formatted", "g", false, "skip the directories that this node already has in this cluster")
	cmd.Flags().BoolVarP(&founding.Standalone, "standalone", "s", false, "found a quorum with this controller as its only voter")
	cmd.Flags().StringVarP(&initial, "initial-controllers", "I", "", "found a quorum with these voters, as `ID@HOST:PORT:DIRECTORY-ID,...`, the same on each")
	cmd.Flags().BoolVarP(&founding.Join, "no-initial-controllers", "N", false, "join a quorum as an observer")
	levels.addFlags(cmd)
	users.addFlags(cmd)
	demand(cmd, atMostOne, "standalone", "initial-controllers", "no-initial-controllers")
	jsonFlag(cmd, &asJSON)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("cluster-id") {
			return errors.New("--cluster-id is missing: give the cluster's ID, or for a new cluster draw one with `kctl storage random-uuid`")
		}
		if clusterID == "ID" {
			return errors.New("--cluster-id ID is the manual's placeholder: give the cluster's own, which `kctl cluster health` shows, or for a new cluster draw one with `kctl storage random-uuid`")
		}
		cfg, err := file.load(cmd)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("initial-controllers") {
			if founding.Initial, err = datadir.ParseFounders(initial); err != nil {
				return err
			}
		}
		if founding.Levels, err = levels.parse(cfg); err != nil {
			return err
		}
		if founding.Users, err = users.parse(); err != nil {
			return err
		}
		formatted, err := datadir.FormatWith(cfg, clusterID, ignoreFormatted, founding)
		if err != nil {
			return err
		}
		reports, problem := inspectDirectories(cfg)
		if asJSON {
			return errors.Join(problem, writeJSON(cmd.OutOrStdout(), reports))
		}
		for _, r := range reports {
			verb := "Kept"
			if slices.ContainsFunc(formatted, func(d datadir.Dir) bool { return d.Path == r.Path }) {
				verb = "Formatted"
			}
			fmt.Fprintln(cmd.OutOrStdout(), printable(fmt.Sprintf("%s %s for %s %d of cluster %s.", verb, r.Path, r.Role, cfg.NodeID, orAbsent(r.ClusterID))))
		}
		return problem
	}
	return cmd
}

func storageInfoCommand() *cobra.Command {
	var (
		file   nodeFile
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "info --config FILE",
		Short: "Show whose a node's data directories are",
		Long: `Show whose a node's data directories are, and fail if the node could not start on them. It changes nothing, and is safe
beside a running node.`,
		Example: `  kctl storage info --config broker.properties`,
		Args:    operands(0, 0),
	}
	file.addFlags(cmd)
	jsonFlag(cmd, &asJSON)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := file.load(cmd)
		if err != nil {
			return err
		}
		reports, problem := inspectDirectories(cfg)
		if asJSON {
			return errors.Join(problem, writeJSON(cmd.OutOrStdout(), reports))
		}
		rows := table{{"DIRECTORY", "ROLE", "CLUSTER", "NODE", "DIRECTORY-ID", "USABLE"}}
		for _, r := range reports {
			usable := "yes"
			if r.Problem != "" {
				usable = "no"
			}
			rows = append(rows, []any{r.Path, r.Role, orAbsent(r.ClusterID), orAbsent(r.NodeID), orAbsent(r.DirectoryID), usable})
		}
		return errors.Join(problem, rows.write(cmd.OutOrStdout()))
	}
	return cmd
}

func storageRandomUUIDCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "random-uuid",
		Short:   "Print a new cluster ID",
		Example: `  kctl storage random-uuid`,
		Args:    operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			id := metadata.NewUUID().String()
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), id)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), id)
			return err
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}
