package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	stateFile = "grove-sandbox.json"
	// stateDraft becomes stateFile by a rename, so that a killed launcher leaves no half of one.
	stateDraft = stateFile + ".new"
)

// cluster is one sandbox. Its exported fields are what stateFile records.
type cluster struct {
	dir string

	// ID tells this cluster from a later one in the same folder.
	ID        string             `json:"id"`
	Release   release            `json:"release"`
	Lean      bool               `json:"lean"`
	Ports     ports              `json:"ports"`
	Processes map[string]process `json:"processes"`
}

// loadCluster returns a cluster with no ID for an empty folder. It refuses a
// folder that holds anything else than a sandbox, since callers go on to clear it.
func loadCluster(dir string) (*cluster, error) {
	c := &cluster{dir: dir, Release: newest}
	content, err := os.ReadFile(c.path(stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return c, checkUnused(dir)
	}
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(content, c); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; end any process that runs from %s, then remove the sandbox's folder", c.path(stateFile), err, c.path("bin"))
	}
	return c, nil
}

func checkUnused(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() != stateDraft {
			return fmt.Errorf("%s holds %s and is not a sandbox; give --dir an empty or new folder, or a sandbox's", dir, entry.Name())
		}
	}
	return nil
}

func (c *cluster) save() error {
	content, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	if err := c.write(stateDraft, content); err != nil {
		return err
	}
	return os.Rename(c.path(stateDraft), c.path(stateFile))
}

// clear empties the folder, if a sandbox was ever started in it. The state file
// goes last, so that an interrupted clear leaves what is still known to be a sandbox.
func (c *cluster) clear() error {
	if c.ID == "" {
		return nil
	}
	entries, err := os.ReadDir(c.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() == stateFile {
			continue
		}
		if err := os.RemoveAll(c.path(entry.Name())); err != nil {
			return err
		}
	}
	return os.RemoveAll(c.path(stateFile))
}

func (c *cluster) path(name string) string {
	return filepath.Join(c.dir, name)
}

func (c *cluster) write(name string, content []byte) error {
	path := c.path(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}
