// Package datadir formats, identifies and locks the directories of a node.
//
// A directory is formatted once its meta.properties exists, and that file is
// never written again. A broker's directories are log.dirs. A controller has
// one, a subdirectory of the metadata log directory, so the two roles of one
// properties file lock different things.
//
// The lock is flock(2) on the directory itself: it needs no file, and ends with
// the process. Open and Inspect change no byte. Every error is one line that
// names the cause and the remedy. docs/formats/directory.md has the layout.
package datadir
