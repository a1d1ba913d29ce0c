package config

import (
	"fmt"
	"maps"
	"slices"
)

// Role is one of the two kinds of process.
type Role string

// The values of process.roles.
const (
	RoleBroker     Role = "broker"
	RoleController Role = "controller"
	// RoleAny lets a tool read a file whichever role it has. Listeners are then those of its first role.
	RoleAny Role = ""
)

// Config is the checked settings of one node. It must not be changed.
type Config struct {
	Roles  []Role
	NodeID int32
	Rack   string
	// Voters is controller.quorum.voters, which may be empty or out of date.
	Voters []Voter

	// Listeners are those of the role that the file was parsed for.
	Listeners []Listener
	// InterBrokerListener is empty in the file of a controller alone.
	InterBrokerListener string
	// ControllerListener is the first of ControllerListeners, which is controller.listener.names.
	ControllerListener  string
	ControllerListeners []string

	// LogDirs and MetadataLogDir are absolute and clean.
	LogDirs        []string
	MetadataLogDir string

	// Warnings are for the caller to log.
	Warnings []string

	controllerAddress string
	security          map[string]Security // By listener.

	// provided marks the file's settings that have variables, and variables gives the variable of each value.
	provided  map[string]bool
	variables map[string]string

	// The layers, strongest first, hold canonical texts by name.
	brokerOverrides, clusterDefaults, static map[string]string
	// values holds what the layers come to, by the index of the declaration.
	values []any
}

// Parse checks a node's properties for the process that has the given role.
func Parse(given map[string]string, role Role) (*Config, error) {
	c := &Config{}
	if err := c.Conceal(c.read(given, role)); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) read(given map[string]string, role Role) error {
	unknown, err := c.readStatic(given, nodeSetting)
	if err != nil {
		return err
	}
	// A misspelt name comes first, since it may be why a required setting seems to be missing.
	if err := c.judgeUnknown(unknown, given); err != nil {
		return err
	}
	c.resolve()
	if err := c.readIdentity(role); err != nil {
		return err
	}
	if role == RoleAny {
		role = c.Roles[0]
	}
	for _, step := range []func() error{c.readVoters, func() error { return c.readListeners(role) }, c.readDirs, c.checkConflicts, c.checkHTTPListeners} {
		if err := step(); err != nil {
			return err
		}
	}
	return c.checkRemoteStore(given)
}

// readStatic expands and checks the properties that find has a declaration for, and returns the names of the others.
func (c *Config) readStatic(given map[string]string, find func(string) *declaration) (unknown []string, err error) {
	providers, ofProviders, err := readProviders(given)
	if err != nil {
		return nil, err
	}
	c.static, c.provided, c.variables = map[string]string{}, map[string]bool{}, map[string]string{}
	for _, spelling := range slices.Sorted(maps.Keys(given)) {
		d, name := find(spelling), splitPrefix(spelling).String()
		if d == nil {
			if !slices.Contains(ofProviders, spelling) {
				unknown = append(unknown, spelling)
			}
			continue
		}
		if _, twice := c.static[name]; twice {
			return nil, fmt.Errorf("%s is given twice, in different letter case: remove one", quote(name))
		}
		text, err := c.readValue(d, name, given[spelling], providers)
		if err != nil {
			return nil, err
		}
		// An empty text under a prefix frees one listener from what the others share.
		if text != "" || d.mayBeEmpty || name != d.Name && d.fallback == "" {
			c.static[name] = text
		}
	}
	return unknown, nil
}

func (c *Config) readValue(d *declaration, name, written string, from providers) (string, error) {
	shown := oneLine.Replace(name)
	if !variable.MatchString(written) {
		return d.check(shown, written)
	}
	found := map[string]string{}
	text, err := from.expand(shown, written, found)
	if err != nil {
		return "", err
	}
	text, remedy := d.judge(text)
	if remedy != "" {
		return "", fmt.Errorf("invalid value for %s, once its variables are replaced: %s", shown, remedy)
	}
	if c.provided[name] = true; !d.isSecret() { // No message repeats a secret.
		maps.Copy(c.variables, found)
	}
	return text, nil
}

// HasRole reports whether process.roles includes role.
func (c *Config) HasRole(role Role) bool { return slices.Contains(c.Roles, role) }

func (c *Config) warnf(format string, args ...any) {
	if warning := c.conceal(fmt.Sprintf(format, args...)); !slices.Contains(c.Warnings, warning) {
		c.Warnings = append(c.Warnings, warning)
	}
}
