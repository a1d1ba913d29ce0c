package datadir

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// Founder is one of a quorum's first voters.
type Founder struct {
	ID      int32
	Address string
	// Directory is zero for a founder that controller.quorum.voters names.
	Directory metadata.UUID
}

func (f Founder) String() string { return fmt.Sprintf("%d@%s:%v", f.ID, f.Address, f.Directory) }

// Founding is KIP-853's choice of how a controller gets its first voters. At most
// one of the first three fields is set; with none, they are those of controller.quorum.voters.
type Founding struct {
	// Standalone makes this controller the only voter.
	Standalone bool
	// Initial lists them. A controller that is not among them joins as an observer.
	Initial []Founder
	// Join makes this controller an observer of a quorum that others found.
	Join bool

	// Levels holds the feature levels at which a new cluster is to start, where not the highest.
	Levels map[string]int16
	// Users holds the SCRAM credentials with which a new cluster is to start.
	Users []metadata.SetScramCredential
}

// joinMarker is the content of BootstrapMarker for a controller that founds nothing.
const joinMarker = "none"

// ParseFounders reads the value of --initial-controllers.
func ParseFounders(list string) ([]Founder, error) {
	var founders []Founder
	for item := range strings.SplitSeq(list, ",") {
		f, err := parseFounder(strings.TrimSpace(item))
		if err != nil {
			return nil, fmt.Errorf("initial controller %.200q %w: write ID@HOST:PORT:DIRECTORY-ID, with an ID from `kctl storage random-uuid`", item, err)
		}
		if slices.ContainsFunc(founders, func(g Founder) bool { return g.ID == f.ID || g.Address == f.Address || g.Directory == f.Directory }) {
			return nil, fmt.Errorf("the node ID, address or directory ID of initial controller %.200q was specified more than once", item)
		}
		founders = append(founders, f)
	}
	return founders, nil
}

func parseFounder(item string) (Founder, error) {
	idText, rest, _ := strings.Cut(item, "@")
	id, err := strconv.ParseUint(idText, 10, 31)
	if err != nil {
		return Founder{}, errors.New("has no node ID before an @")
	}
	colon := strings.LastIndexByte(rest, ':')
	directory, err := metadata.ParseUUID(rest[colon+1:])
	if err != nil || colon < 0 || directory == (metadata.UUID{}) {
		return Founder{}, errors.New("does not end in a directory ID")
	}
	host, digits, _ := net.SplitHostPort(rest[:colon])
	if port, err := strconv.ParseUint(digits, 10, 16); err != nil || port == 0 || host == "" {
		return Founder{}, errors.New("has no host and port")
	}
	return Founder{ID: int32(id), Address: rest[:colon], Directory: directory}, nil
}

// check applies the rules of Kafka's storage tool.
func (f Founding) check(cfg *config.Config) error {
	static, names := len(cfg.Voters) > 0, f.Standalone || len(f.Initial) > 0
	switch controller := cfg.HasRole(config.RoleController); {
	case static && names:
		return errors.New("you cannot specify controller.quorum.voters and format the node with --initial-controllers or --standalone: " +
			"remove controller.quorum.voters and specify controller.quorum.bootstrap.servers instead")
	case f.Standalone && !controller:
		return errors.New("you can only use --standalone on a controller")
	case controller && !static && !names && !f.Join:
		return errors.New("because controller.quorum.voters is not set on this controller, you must specify one of the following: " +
			"--standalone, --initial-controllers, or --no-initial-controllers")
	}
	return nil
}

// marker is the content of BootstrapMarker for a controller in the given directory.
func (f Founding) marker(cfg *config.Config, directory metadata.UUID) []byte {
	if f.Standalone {
		f.Initial = []Founder{{ID: cfg.NodeID, Address: cfg.ControllerAddress(), Directory: directory}}
	}
	if _, founds := f.directory(cfg.NodeID); !founds && (f.Join || len(f.Initial) > 0) {
		return []byte(joinMarker)
	}
	var items []string
	for _, founder := range f.Initial {
		items = append(items, founder.String())
	}
	return []byte(strings.Join(items, ","))
}

func (f Founding) directory(id int32) (metadata.UUID, bool) {
	if i := slices.IndexFunc(f.Initial, func(founder Founder) bool { return founder.ID == id }); i >= 0 {
		return f.Initial[i].Directory, true
	}
	return metadata.UUID{}, false
}

// ReadFounders returns the voters with which a freshly formatted controller starts
// its log, and none if it joins others. The error is fs.ErrNotExist once it has started.
func ReadFounders(cfg *config.Config, dir string) ([]Founder, error) {
	path := filepath.Join(dir, BootstrapMarker)
	marker, err := os.ReadFile(path)
	switch {
	case err != nil || string(marker) == joinMarker:
		return nil, err
	case len(marker) > 0:
		founders, err := ParseFounders(string(marker))
		if err != nil {
			err = fmt.Errorf("%s is damaged: %w", path, err)
		}
		return founders, err
	case len(cfg.Voters) == 0:
		return nil, fmt.Errorf("%s was formatted for controller.quorum.voters, which is not set: set it, or empty the directory and format it "+
			"with --standalone, --initial-controllers or --no-initial-controllers", dir)
	}
	var founders []Founder
	for _, voter := range cfg.Voters {
		founders = append(founders, Founder{ID: voter.ID, Address: voter.Address})
	}
	return founders, nil
}

// MarkJoining lets the controller in dir start an empty log, as an observer.
func MarkJoining(dir string) error {
	return vfs.WriteAtomic(vfs.OS, filepath.Join(dir, BootstrapMarker), []byte(joinMarker))
}
