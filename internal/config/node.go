package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

func (c *Config) readIdentity(role Role) error {
	for _, name := range processRoles.Get(c) {
		c.Roles = append(c.Roles, Role(name))
	}
	id, olderID := nodeID.Get(c), brokerID.Get(c)
	switch {
	case len(c.Roles) == 0 && role == RoleAny:
		return errors.New("process.roles is not set: add process.roles=broker or process.roles=controller")
	case len(c.Roles) == 0:
		return fmt.Errorf("process.roles is not set: add process.roles=%s", role)
	case role != RoleAny && !c.HasRole(role):
		return fmt.Errorf("process.roles is %s, but this program is the %s: start k%[1]s with this file, or give the file of a %[2]s", c.Roles[0], role)
	case id < 0:
		return errors.New("node.id is not set: add node.id with a number that no other node of the cluster has")
	case olderID >= 0 && olderID != id:
		return fmt.Errorf("node.id is %d but broker.id, its older spelling, is %d: remove broker.id", id, olderID)
	}
	c.NodeID, c.Rack = int32(id), brokerRack.Get(c)
	return nil
}

func (c *Config) readDirs() error {
	for _, given := range logDirs.Get(c) {
		dir, err := absolute(logDirs.Name, given)
		if err != nil {
			return err
		}
		if slices.Contains(c.LogDirs, dir) {
			return fmt.Errorf("log.dirs names %s twice: list each directory once", quote(dir))
		}
		c.LogDirs = append(c.LogDirs, dir)
	}
	if !logDirs.IsSet(c) && (c.HasRole(RoleBroker) || !metadataLogDir.IsSet(c)) {
		c.warnf("log.dirs is not set, so data goes to %s, which the system may clear: set log.dirs", logDir.fallback)
	}
	c.MetadataLogDir = c.LogDirs[0]
	var err error
	if metadataLogDir.IsSet(c) {
		c.MetadataLogDir, err = absolute(metadataLogDir.Name, metadataLogDir.Get(c))
	}
	return err
}

func absolute(name, path string) (string, error) {
	if strings.ContainsFunc(path, func(r rune) bool { return r < ' ' }) {
		return "", invalid(name, path, "it holds a control character; separate folders with /, since a backslash starts an escape")
	}
	dir, err := filepath.Abs(path)
	if err != nil {
		return "", invalid(name, path, fmt.Sprintf("%v; give an absolute path", err))
	}
	return dir, nil
}
