package rights

import (
	"fmt"
	"net/netip"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/acl"
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/audit"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/logging"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const auditLogger = "audit"

// Images returns a node's present image.
type Images func() *metadata.Image

// Enforce gives a server the authorizer and the audit log that cfg asks for. While image returns nil, only
// super users are let in. After an error the ACLs are enforced all the same, but the node must stop.
func Enforce(server *api.Server, cfg *config.Config, log *logging.Tree, image Images) error {
	var judge api.Authorizer
	if cfg.HasAuthorizer() {
		judge = &authorizer{acls: acl.New(config.SuperUsers.Get(cfg), config.AllowEveryoneIfNoACLFound.Get(cfg)), image: image}
	}
	auditLog, err := openAuditLog(cfg, log)
	server.Enforce(judge, auditLog)
	return err
}

func openAuditLog(cfg *config.Config, log *logging.Tree) (*audit.Log, error) {
	file, level := config.AuditLogFile.Get(cfg), hclog.LevelFromString(config.AuditLogLevel.Get(cfg))
	if file == "" && !cfg.HasAuthorizer() {
		return nil, nil
	}
	logger := log.Named(auditLogger)
	log.Change(map[string]hclog.Level{auditLogger: level})
	opened, err := audit.Open(logger, file, level)
	if err != nil {
		return nil, fmt.Errorf("cannot open the audit log: %w; set %s to a file that this node can write", err, config.AuditLogFile.Name)
	}
	return opened, nil
}

type authorizer struct {
	acls    *acl.Authorizer
	image   Images
	version atomic.Pointer[metadata.ACLs]
}

// Admits refuses with a code that sends nodes and tools on to another controller.
func (a *authorizer) Admits(principal string) error {
	if a.image() != nil || a.acls.IsSuper(principal) {
		return nil
	}
	return wire.Errorf(kerr.NotController, "this controller has not caught up with the cluster's ACLs, and serves only super.users until it has")
}

func (a *authorizer) Allows(principal string, host netip.Addr, op kmsg.ACLOperation, r api.Resource) bool {
	return a.acls.Allows(a.image(), acl.Caller{Principal: principal, Host: host}, op, r.Type, r.Name)
}

func (a *authorizer) AllowsAny(principal string, host netip.Addr, op kmsg.ACLOperation, t kmsg.ACLResourceType) bool {
	return a.acls.AllowsAny(a.image(), acl.Caller{Principal: principal, Host: host}, op, t)
}

// Version is a pointer, which fits an interface without an allocation.
func (a *authorizer) Version() any {
	img, known := a.image(), a.version.Load()
	if img == nil || known != nil && *known == img.ACLs() {
		return known
	}
	known = new(img.ACLs())
	a.version.Store(known)
	return known
}
