// Package history says in plain words what each entry of the metadata log
// changed, and keeps the recent past for `kctl metadata log`.
//
// Every controller describes each entry as it applies it, when the images before
// and after are at hand, and saves the Log in its raft snapshots. So any of them
// can answer after a failover or a restart, however the raft log was truncated.
// Nothing is ever decided from a Log, and two releases may word one entry differently.
//
// No secret enters a Log. A setting's value is shown only if the setting is known
// to be no secret, and a record that has no wording here shows none of its texts or bytes.
//
// A Log is not safe for concurrent use, but what it has Saved is.
// docs/formats/controller.md has the stored form.
package history
