package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/magiconair/properties"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	metaFile    = "meta.properties"
	metaVersion = "1"
)

// Identity is what a directory's meta.properties says.
type Identity struct {
	ClusterID   string
	NodeID      int32
	DirectoryID metadata.UUID
}

func (id Identity) encode() []byte {
	p := properties.NewProperties()
	p.DisableExpansion, p.WriteSeparator = true, "="
	p.MustSet("version", metaVersion)
	p.MustSet("cluster.id", id.ClusterID)
	p.MustSet("node.id", strconv.Itoa(int(id.NodeID)))
	p.MustSet("directory.id", id.DirectoryID.String())
	var text bytes.Buffer
	_, _ = p.Write(&text, properties.UTF8) // A Buffer never fails.
	return text.Bytes()
}

func decodeIdentity(data []byte) (Identity, error) {
	fields, err := config.ParseProperties(data)
	if err != nil {
		return Identity{}, errors.New("it is not a properties file")
	}
	for _, name := range []string{"version", "cluster.id", "node.id", "directory.id"} {
		if fields[name] == "" {
			return Identity{}, fmt.Errorf("it has no %s", name)
		}
		if name == "version" && fields[name] != metaVersion {
			return Identity{}, fmt.Errorf("its version is %.40q and this build reads version %s", fields[name], metaVersion)
		}
	}
	nodeID, err := strconv.ParseUint(fields["node.id"], 10, 31)
	if err != nil {
		return Identity{}, fmt.Errorf("its node.id %.40q is not a node's number", fields["node.id"])
	}
	directoryID, err := metadata.ParseUUID(fields["directory.id"])
	if err != nil {
		return Identity{}, fmt.Errorf("its directory.id %.40q is not a UUID", fields["directory.id"])
	}
	return Identity{fields["cluster.id"], int32(nodeID), directoryID}, nil
}

// checkClusterID accepts any text that the protocol can carry and the file gives back unchanged.
// Kafka's tool takes any text too, and IDs that are not UUIDs are in use.
func checkClusterID(clusterID string) error {
	const remedy = "use the one from `kctl storage random-uuid`, the same on every node"
	if clusterID == "" {
		return errors.New("the cluster ID is empty: " + remedy)
	}
	if len(clusterID) > math.MaxInt16 {
		return fmt.Errorf("the cluster ID has %d bytes and the limit is %d: %s", len(clusterID), math.MaxInt16, remedy)
	}
	if read, err := decodeIdentity(Identity{ClusterID: clusterID}.encode()); err != nil || read.ClusterID != clusterID {
		return fmt.Errorf("the cluster ID %.80q is not text: %s", clusterID, remedy)
	}
	return nil
}
