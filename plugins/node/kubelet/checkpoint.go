package kubelet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/cpuset"

	"github.com/kubectl-grove/grove/plugins/node/api/topology"
)

// Pinned returns the CPUs that the CPU manager has given each pod. There are none if its checkpoint is missing or empty.
func (c *Client) Pinned() (map[types.UID]cpuset.CPUSet, error) {
	pinned := map[types.UID]cpuset.CPUSet{}
	if c.options.Dir == "" {
		return pinned, nil
	}
	name := filepath.Join(c.options.Dir, "cpu_manager_state")
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && len(bytes.TrimSpace(data)) == 0) {
		return pinned, nil
	}
	if err == nil {
		err = decodeCheckpoint(data, pinned)
	}
	if err != nil {
		return nil, fmt.Errorf("read the CPU manager's checkpoint %s: %w", name, err)
	}
	return pinned, nil
}

func decodeCheckpoint(data []byte, pinned map[types.UID]cpuset.CPUSet) error {
	var checkpoint struct {
		// Entries is by pod and container.
		Entries map[types.UID]map[string]string `json:"entries"`
		// PodEntries is for pods that have resources as a whole.
		PodEntries map[types.UID]struct {
			CPUSet string `json:"cpuSet"`
		} `json:"podEntries"`
		// Data, from version 4 on, holds the checkpoint proper.
		Data string `json:"data"`
	}
	if err := json.Unmarshal(data, &checkpoint); err != nil {
		return err
	}
	if checkpoint.Data != "" {
		return decodeCheckpoint([]byte(checkpoint.Data), pinned)
	}
	lists := map[types.UID][]string{}
	for uid, containers := range checkpoint.Entries {
		lists[uid] = slices.Collect(maps.Values(containers))
	}
	for uid, pod := range checkpoint.PodEntries {
		lists[uid] = append(lists[uid], pod.CPUSet)
	}
	for uid := range lists {
		for _, list := range lists[uid] {
			cpus, err := topology.ParseCPUs(list)
			if err != nil {
				return fmt.Errorf("pod %s: %w", uid, err)
			}
			pinned[uid] = cpus.Union(pinned[uid])
		}
	}
	return nil
}
