package accessapi

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// The protocol's names for the parts of an entity.
const (
	EntityUser     = "user"
	EntityClientID = "client-id"
	EntityIP       = "ip"
)

// Kafka's names for the quotas. An address has only the last, and users and clients have the others.
const (
	ProducerByteRate       = "producer_byte_rate"
	ConsumerByteRate       = "consumer_byte_rate"
	RequestPercentage      = "request_percentage"
	ControllerMutationRate = "controller_mutation_rate"
	ConnectionCreationRate = "connection_creation_rate"
)

var entityTypes = []string{EntityUser, EntityClientID, EntityIP}

// partOf is nil for an unknown type.
func partOf(e *metadata.QuotaEntity, entityType string) *metadata.QuotaName {
	switch entityType {
	case EntityUser:
		return &e.User
	case EntityClientID:
		return &e.ClientID
	case EntityIP:
		return &e.IP
	}
	return nil
}

// quotaKinds has the greatest value of those that must be whole numbers, and 0 for the others.
var quotaKinds = map[string]float64{
	ProducerByteRate: math.MaxInt64, ConsumerByteRate: math.MaxInt64, ConnectionCreationRate: math.MaxInt32,
	RequestPercentage: 0, ControllerMutationRate: 0,
}

// AlterQuotas changes each entity's quotas together or not at all, and has one result for each entity.
func AlterQuotas(img *metadata.Image, req *kmsg.AlterClientQuotasRequest) ([]metadata.Record, *kmsg.AlterClientQuotasResponse) {
	var changes changeSet[string]
	resp, quotas, ops, added := new(kmsg.AlterClientQuotasResponse), img.ClientQuotas(), 0, 0
	for _, entry := range req.Entries {
		ops += max(1, len(entry.Ops))
	}
	refusal, duplicate := checkChanges(ops), invalid("Ignoring duplicate entity")
	for _, entry := range req.Entries {
		isNew := changes.add(EntityName(entry.Entity), refusal, duplicate, func() ([]metadata.Record, error) {
			entity, err := parseEntity(entry.Entity)
			if err != nil {
				return nil, err
			}
			records, err := alterEntity(entity, quotas.Get(entity), entry.Ops)
			if len(records) > 0 && quotas.Get(entity) == nil {
				err = checkRoom("entities with quotas", quotas.Len()+added, maxQuotaEntities)
				added++
			}
			return records, err
		})
		if isNew {
			var result kmsg.AlterClientQuotasResponseEntry
			for _, part := range entry.Entity {
				result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
			}
			resp.Entries = append(resp.Entries, result)
		}
	}
	for i, c := range changes.list {
		resp.Entries[i].ErrorCode, resp.Entries[i].ErrorMessage = outcome(i, c.err)
	}
	if req.ValidateOnly {
		return nil, resp
	}
	return changes.records(), resp
}

// EntityName is the same for two entities, valid or not, if and only if they differ at most in the order of their parts.
func EntityName[P kmsg.AlterClientQuotasRequestEntryEntity | kmsg.AlterClientQuotasResponseEntryEntity](parts []P) string {
	names := make([]string, len(parts))
	for i, p := range parts {
		part := kmsg.AlterClientQuotasRequestEntryEntity(p)
		if !slices.Contains(entityTypes, part.Type) {
			part.Type = strconv.Quote(part.Type)
		}
		if names[i] = part.Type + "=<default>"; part.Name != nil {
			names[i] = fmt.Sprintf("%s=%q", part.Type, *part.Name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, ",")
}

func parseEntity(parts []kmsg.AlterClientQuotasRequestEntryEntity) (e metadata.QuotaEntity, err error) {
	for _, asked := range parts {
		switch part := partOf(&e, asked.Type); {
		case part == nil:
			return e, invalid("Unhandled client quota entity type: %.200q", asked.Type)
		case part.Present():
			return e, invalid("Invalid client quota entity, duplicate entity entry %s", asked.Type)
		case asked.Name == nil:
			*part = metadata.QuotaName{Default: true}
		case *asked.Name == "":
			return e, invalid("Empty %s not supported", asked.Type)
		default:
			*part, err = metadata.QuotaName{Named: true, Name: *asked.Name}, cmp.Or(err, checkLength(asked.Type, *asked.Name))
		}
	}
	switch _, notAddress := netip.ParseAddr(e.IP.Name); {
	case len(parts) == 0:
		return e, invalid("Invalid empty client quota entity")
	case e.IP.Present() && len(parts) > 1:
		return e, invalid("Invalid quota entity combination, IP entity should not be combined with User or ClientId")
	case e.IP.Named && notAddress != nil:
		return e, invalid("%.200q is not a valid IP address; host names are not resolved", e.IP.Name)
	}
	return e, err
}

func alterEntity(e metadata.QuotaEntity, current map[string]float64, ops []kmsg.AlterClientQuotasRequestEntryOp) (records []metadata.Record, err error) {
	seen := map[string]bool{}
	for _, op := range ops {
		if seen[op.Key] {
			return nil, invalid("Duplicate quota key %.200q", op.Key)
		}
		seen[op.Key] = true
		old, present := current[op.Key]
		if op.Remove {
			if present {
				records = append(records, metadata.SetClientQuota{Entity: e, Name: op.Key})
			}
		} else if err := checkQuota(e, op.Key, op.Value); err != nil {
			return nil, err
		} else if old != op.Value {
			records = append(records, metadata.SetClientQuota{Entity: e, Name: op.Key, Value: new(op.Value)})
		}
	}
	return records, nil
}

func checkQuota(e metadata.QuotaEntity, name string, value float64) error {
	switch greatest, known := quotaKinds[name]; {
	case !known || e.IP.Present() != (name == ConnectionCreationRate):
		return invalid("Invalid configuration key %.200q", name)
	case math.IsNaN(value) || math.IsInf(value, 0):
		return invalid("Quota %s must be a finite number", name)
	case value <= 0:
		return invalid("Quota %s must be greater than 0", name)
	case greatest > 0 && value > greatest:
		return invalid("Proposed value for %s is too large", name)
	case greatest > 0 && value != math.Trunc(value):
		return invalid("%s cannot be a fractional value.", name)
	}
	return nil
}

// DescribeQuotas lists the entities that match every component of the request.
func DescribeQuotas(img *metadata.Image, req *kmsg.DescribeClientQuotasRequest) *kmsg.DescribeClientQuotasResponse {
	if err := checkComponents(req.Components); err != nil {
		return &kmsg.DescribeClientQuotasResponse{ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)}
	}
	resp := &kmsg.DescribeClientQuotasResponse{Entries: []kmsg.DescribeClientQuotasResponseEntry{}} // Null is for errors.
	for quota := range img.ClientQuotas().All() {
		if !matchesComponents(&quota.Entity, req.Components) {
			continue
		}
		if entry := describeEntity(quota); !req.Strict || len(entry.Entity) == len(req.Components) {
			resp.Entries = append(resp.Entries, entry)
		}
	}
	return resp
}

func checkComponents(components []kmsg.DescribeClientQuotasRequestComponent) error {
	seen := map[string]bool{}
	for _, c := range components {
		switch {
		case c.EntityType == "":
			return invalid("Invalid empty entity type.")
		case seen[c.EntityType]:
			return invalid("Entity type %s cannot appear more than once in the filter.", c.EntityType)
		case !slices.Contains(entityTypes, c.EntityType):
			return wire.Errorf(kerr.UnsupportedVersion, "Unsupported entity type %.200q", c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return invalid("Unknown match type %d", c.MatchType)
		case (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return invalid("A match string must be given with MATCH_TYPE_EXACT, and with no other type.")
		}
		seen[c.EntityType] = true
	}
	if seen[EntityIP] && len(seen) > 1 {
		return invalid("Invalid entity filter component combination. IP filter component should not be used with user or clientId filter component.")
	}
	return nil
}

func matchesComponents(e *metadata.QuotaEntity, components []kmsg.DescribeClientQuotasRequestComponent) bool {
	for _, c := range components {
		part := *partOf(e, c.EntityType)
		if !part.Present() || c.MatchType == kmsg.QuotasMatchTypeDefault && !part.Default || c.Match != nil && (!part.Named || part.Name != *c.Match) {
			return false
		}
	}
	return true
}

func describeEntity(quota metadata.ClientQuota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, entityType := range entityTypes {
		if part := partOf(&quota.Entity, entityType); part.Default {
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
		} else if part.Named {
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: new(part.Name)})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(quota.Values)) {
		entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: name, Value: quota.Values[name]})
	}
	return entry
}
