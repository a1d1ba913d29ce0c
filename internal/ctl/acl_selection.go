package ctl

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/acl"
	"github.com/kontiki-log/kontiki/metadata"
)

const shorthandHelp = `--producer stands for write, describe and create on each --topic, and write and describe on each --transactional-id.
--consumer stands for read and describe on each --topic, and read on each --group.`

// aclWord turns one of Kafka's names, such as DESCRIBE_CONFIGS, into kctl's.
func aclWord(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "-")) }

// aclOperations has each operation's word, from that of ALL on.
var aclOperations = func() (words []string) {
	for op := kmsg.ACLOperationAll; op <= acl.TwoPhaseCommit; op++ {
		words = append(words, aclWord(acl.OperationName(op)))
	}
	return words
}()

// parseOperation also takes Kafka's spellings, DescribeConfigs and DESCRIBE_CONFIGS.
func parseOperation(text string) (kmsg.ACLOperation, error) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	i := slices.IndexFunc(aclOperations, func(word string) bool { return strings.EqualFold(bare(word), bare(text)) })
	if i < 0 {
		return 0, fmt.Errorf("--operation %q: want %s", text, alternatives(aclOperations))
	}
	return kmsg.ACLOperationAll + kmsg.ACLOperation(i), nil
}

// aclFlags choose ACLs: one for each combination of the values given.
type aclFlags struct {
	principals, hosts, operations    []string
	topics, groups, transactionalIDs []string
	cluster, producer, consumer      bool
	allow, deny                      bool
	pattern                          string
	patterns                         []string // The choices, with the default first.
}

func (f *aclFlags) addFlags(cmd *cobra.Command, patterns ...string) {
	f.patterns = patterns
	flags := cmd.Flags()
	// Distinguished names and group IDs may hold commas, so these lists are not split.
	flags.StringArrayVar(&f.principals, "principal", nil, "a `PRINCIPAL`, such as User:alice, or User:* for everyone; may be repeated")
	flags.StringArrayVarP(&f.topics, "topic", "t", nil, "a `TOPIC`, or * for all; may be repeated")
	flags.StringArrayVarP(&f.groups, "group", "g", nil, "a `GROUP`, or * for all; may be repeated")
	flags.StringArrayVar(&f.transactionalIDs, "transactional-id", nil, "a `TRANSACTIONAL-ID`, or * for all; may be repeated")
	flags.BoolVar(&f.cluster, "cluster", false, "the cluster itself")
	flags.StringVar(&f.pattern, "pattern", patterns[0], "the `KIND` of the names: "+alternatives(patterns))
	flags.StringSliceVar(&f.hosts, "host", nil, "the clients' addresses or CIDR ranges, as `ADDRESS,...`")
	flags.StringSliceVar(&f.operations, "operation", nil, "operations such as read, write, describe-configs or all, as `NAME,...`")
	flags.BoolVar(&f.producer, "producer", false, "the operations that a producer needs")
	flags.BoolVar(&f.consumer, "consumer", false, "the operations that a consumer needs")
	flags.BoolVar(&f.allow, "allow", false, "ACLs that allow")
	flags.BoolVar(&f.deny, "deny", false, "ACLs that deny")
	demand(cmd, atMostOne, "allow", "deny")
	for flag, complete := range map[string]cobra.CompletionFunc{
		"operation": choices(aclOperations...), "pattern": choices(patterns...), "principal": fromCluster(principalCandidates),
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, complete) // Each flag exists.
	}
}

// An aclResource with no name stands for any.
type aclResource struct {
	kind kmsg.ACLResourceType
	name *string
}

func (f *aclFlags) resources() (all []aclResource) {
	add := func(kind kmsg.ACLResourceType, names ...string) {
		for _, name := range names {
			all = append(all, aclResource{kind, &name})
		}
	}
	add(kmsg.ACLResourceTypeTopic, f.topics...)
	add(kmsg.ACLResourceTypeGroup, f.groups...)
	add(kmsg.ACLResourceTypeTransactionalId, f.transactionalIDs...)
	if f.cluster {
		add(kmsg.ACLResourceTypeCluster, acl.ClusterName)
	}
	return all
}

func (f *aclFlags) checkShorthands() error {
	switch {
	case !f.producer && !f.consumer:
		return nil
	case len(f.operations) > 0 || f.deny || f.cluster:
		return errors.New("--producer and --consumer do not go with --operation, --deny or --cluster; use a second command")
	case len(f.topics) == 0:
		return errors.New("--producer and --consumer need a --topic")
	case f.consumer != (len(f.groups) > 0):
		return errors.New("--consumer needs a --group, and --producer alone takes none")
	case !f.producer && len(f.transactionalIDs) > 0:
		return errors.New("--transactional-id goes with --producer")
	}
	return nil
}

func (f *aclFlags) operationsOn(kind kmsg.ACLResourceType) (ops []kmsg.ACLOperation, err error) {
	for _, text := range f.operations {
		op, err := parseOperation(text)
		if err != nil {
			return nil, err
		}
		ops = append(ops, op)
	}
	if f.producer {
		ops = append(ops, map[kmsg.ACLResourceType][]kmsg.ACLOperation{
			kmsg.ACLResourceTypeTopic:           {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, kmsg.ACLOperationCreate},
			kmsg.ACLResourceTypeTransactionalId: {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe},
		}[kind]...)
	}
	if f.consumer {
		ops = append(ops, map[kmsg.ACLResourceType][]kmsg.ACLOperation{
			kmsg.ACLResourceTypeTopic: {kmsg.ACLOperationRead, kmsg.ACLOperationDescribe},
			kmsg.ACLResourceTypeGroup: {kmsg.ACLOperationRead},
		}[kind]...)
	}
	return orElse(ops, kmsg.ACLOperationAny), nil
}

func orElse[T any](values []T, fallback T) []T {
	if len(values) == 0 {
		return []T{fallback}
	}
	return values
}

func pointers(texts []string) (all []*string) {
	for _, text := range texts {
		all = append(all, &text)
	}
	return all
}

func (f *aclFlags) permission() kmsg.ACLPermissionType {
	switch {
	case f.deny:
		return kmsg.ACLPermissionTypeDeny
	case f.allow, f.producer, f.consumer:
		return kmsg.ACLPermissionTypeAllow
	}
	return kmsg.ACLPermissionTypeAny
}

// patternFor gives the pattern type for a resource. A default is for names, so without a name it narrows nothing.
func (f *aclFlags) patternFor(cmd *cobra.Command, r aclResource) (kmsg.ACLResourcePatternType, error) {
	word, err := choose("pattern", f.pattern, f.patterns)
	switch {
	case err != nil:
		return 0, err
	case r.name == nil && !cmd.Flags().Changed("pattern"):
		word = "any"
	case r.kind == kmsg.ACLResourceTypeCluster && word == "prefixed" && len(f.resources()) > 1:
		word = "literal"
	}
	return kmsg.ParseACLResourcePatternType(word)
}

// filters matches anything for a flag that was not given.
func (f *aclFlags) filters(cmd *cobra.Command) (filters []kmsg.DescribeACLsRequest, err error) {
	if err := f.checkShorthands(); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(f.principals, func(p string) bool { return !strings.Contains(p, ":") }); i >= 0 {
		return nil, fmt.Errorf("--principal %q has no type; did you mean %q?", f.principals[i], "User:"+f.principals[i])
	}
	for _, r := range orElse(f.resources(), aclResource{kind: kmsg.ACLResourceTypeAny}) {
		pattern, patternErr := f.patternFor(cmd, r)
		ops, err := f.operationsOn(r.kind)
		if err := errors.Join(patternErr, err); err != nil {
			return nil, err
		}
		for _, principal := range orElse(pointers(f.principals), nil) {
			for _, host := range orElse(pointers(f.hosts), nil) {
				for _, op := range ops {
					filters = append(filters, kmsg.DescribeACLsRequest{
						ResourceType: r.kind, ResourceName: r.name, ResourcePatternType: pattern,
						Principal: principal, Host: host, Operation: op, PermissionType: f.permission(),
					})
				}
			}
		}
	}
	return filters, nil
}

// acls is for flags that spell ACLs out in full.
func (f *aclFlags) acls(cmd *cobra.Command) (acls []metadata.ACL, err error) {
	switch {
	case len(f.principals) == 0:
		return nil, errors.New("--principal is missing: give one such as User:alice")
	case len(f.resources()) == 0:
		return nil, errors.New("pass at least one of --topic, --group, --transactional-id or --cluster")
	case len(f.operations) == 0 && !f.producer && !f.consumer:
		return nil, errors.New("pass --operation, --producer or --consumer")
	}
	f.hosts, f.allow = orElse(f.hosts, acl.Wildcard), !f.deny
	filters, err := f.filters(cmd)
	for _, q := range filters {
		a := metadata.ACL{
			Resource: q.ResourceType, Pattern: q.ResourcePatternType, Name: *q.ResourceName,
			Principal: *q.Principal, Host: *q.Host, Operation: q.Operation, Permission: q.PermissionType,
		}
		if err := checkEffective(a); err != nil {
			return nil, err
		}
		acls = append(acls, a)
	}
	return sortedACLs(acls), err
}

// checkEffective also refuses what a cluster would accept and never apply, since a denial like that is a hole.
func checkEffective(a metadata.ACL) error {
	_, notAddress := netip.ParseAddr(a.Host)
	isPrefix := a.Pattern == kmsg.ACLResourcePatternTypePrefixed
	switch user, isUser := strings.CutPrefix(a.Principal, "User:"); {
	case !isUser || user == "":
		return fmt.Errorf("--principal %q would match nobody: want User:NAME", a.Principal)
	case notAddress != nil && a.Host != acl.Wildcard && !strings.Contains(a.Host, "/"):
		return fmt.Errorf("--host %q would match nobody: want an IP address, a range such as 10.0.0.0/8, or *", a.Host)
	case !acl.Applies(a.Operation, a.Resource):
		return fmt.Errorf("--operation %s does not apply to a %s", aclWord(acl.OperationName(a.Operation)), aclWord(a.Resource.String()))
	case isPrefix && a.Name == acl.Wildcard, a.Resource == kmsg.ACLResourceTypeTopic && a.Name != acl.Wildcard && strings.Contains(a.Name, "*"):
		return fmt.Errorf("the * in %q is no wildcard here: give * alone for all names, or their start with --pattern prefixed", a.Name)
	}
	return accessapi.CheckACL(a)
}
