package quorum

import (
	"slices"

	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/metadata"
)

// users is the newest image of the SCRAM users that this controller has. It applies its log only once there is a leader,
// whom voters that log in by SCRAM could never elect; so until then it goes by those in its directory.
func (c *Controller) users() *metadata.Image {
	if img := c.machine.Image(); c.supersedesSavedUsers(img) {
		return img
	}
	return c.dirs.Users()
}

func (c *Controller) supersedesSavedUsers(img *metadata.Image) bool {
	return img.ClusterID() != "" && img.Offset() >= c.dirs.Users().Offset()
}

// savedUsers is what saveUsers last wrote.
type savedUsers struct {
	credentials metadata.Credentials
	decoyKey    metadata.UUID
}

// saveUsers keeps the directory's credentials current, so that a restart brings back no old password. The key of
// the made-up salts goes with them, or a controller without a leader would betray which users are real.
// It is given what it returned last.
func (c *Controller) saveUsers(img *metadata.Image, saved savedUsers, warnings *rate.Sometimes) savedUsers {
	now := savedUsers{credentials: img.Credentials()}
	var key []metadata.Record
	if b := accessapi.DecoyKey(img); b != nil {
		now.decoyKey = b.Directories[0]
		key = append(key, metadata.RegisterBroker{Broker: metadata.Broker{ID: b.ID, Directories: b.Directories[:1]}})
	}
	if now == saved || !c.supersedesSavedUsers(img) || now.credentials.Len()+c.dirs.Users().Credentials().Len() == 0 {
		return saved
	}
	if err := c.dirs.SaveUsers(img.Offset(), slices.Collect(now.credentials.All()), key...); err != nil {
		warnings.Do(func() { c.log.Warn("cannot save the SCRAM credentials for the next start", "error", err) })
		return saved
	}
	return now
}

// adoptBackupUsers lets the nodes of a cluster that is being restored log in as they did before. Users that
// the directory was formatted with come first.
func (c *Controller) adoptBackupUsers() error {
	formatted := c.dirs.Users()
	if c.dirs.Generation().Number == 0 || formatted.Offset() > 0 {
		return nil
	}
	backup, err := restore.ReadFile(stagedBackup(c.dirs))
	if err != nil || backup.Image.Credentials().Len() == 0 {
		return nil //nolint:nilerr // A controller that joins has no backup, and `kctl metadata recover` reports a bad one.
	}
	return c.dirs.SaveUsers(0, slices.AppendSeq(slices.Collect(backup.Image.Credentials().All()), formatted.Credentials().All()))
}
