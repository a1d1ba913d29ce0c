package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kontiki-log/kontiki/test/chaos/internal/check"
	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/chaos/internal/page"
)

const (
	historyFile = "history.gob.gz"
	pageFile    = "index.html"
	journalFile = "faults.log"
	nodesDir    = "nodes"
)

// clearOut deletes only what a run writes, and only from a directory that a run has used.
func clearOut(out string) error {
	entries, _ := os.ReadDir(out) // It may not exist.
	if _, err := os.Stat(filepath.Join(out, journalFile)); err != nil && len(entries) > 0 {
		return fmt.Errorf("%s is neither empty nor the output of an earlier run: choose another directory", out)
	}
	var errs []error
	for _, name := range []string{historyFile, pageFile, nodesDir} {
		errs = append(errs, os.RemoveAll(filepath.Join(out, name)))
	}
	return errors.Join(append(errs, os.MkdirAll(out, 0o755))...)
}

// dropDisks leaves the nodes' logs, settings and profiles.
func dropDisks(out string) error {
	nodes, err := os.ReadDir(filepath.Join(out, nodesDir))
	for _, n := range nodes {
		dir := filepath.Join(out, nodesDir, n.Name())
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, "data")), os.RemoveAll(filepath.Join(dir, "shadow")))
	}
	return err
}

// judge prints the verdict and writes the page.
func judge(h *history.History, out string) error {
	report := check.History(h)
	fmt.Println(report)
	var html bytes.Buffer
	if err := page.Write(&html, h, report); err != nil {
		return err
	}
	path := filepath.Join(out, pageFile)
	if err := os.WriteFile(path, html.Bytes(), 0o644); err != nil {
		return err
	}
	fmt.Println("The page is", path)
	if len(report.Findings) > 0 {
		return errors.New("the run has findings")
	}
	return nil
}
