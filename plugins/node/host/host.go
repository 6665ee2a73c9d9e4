// Package host reads a machine's processors, memory and load from /sys and /proc.
package host

import (
	"bytes"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

const (
	cpuDir  = "sys/devices/system/cpu"
	numaDir = "sys/devices/system/node"
)

// Host is the root of a machine's files. Only sys/devices/system and three files of proc need be there.
type Host struct{ fs.FS }

func (h Host) text(name string) (string, error) {
	data, err := fs.ReadFile(h, name)
	return string(bytes.TrimSpace(data)), err
}

// optional reads a file that not every kernel has.
func (h Host) optional(name string) string {
	text, _ := h.text(name)
	return text
}

// meminfo reads, in bytes, proc/meminfo or a NUMA node's, whose lines begin with "Node N".
func (h Host) meminfo(name string) (map[string]int64, error) {
	text, err := h.text(name)
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		if kib, ok := strings.CutSuffix(strings.TrimSpace(value), " kB"); ok {
			size, err := strconv.ParseInt(kib, 10, 64)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			sizes[key[strings.LastIndexByte(key, ' ')+1:]] = size << 10
		}
	}
	if _, ok := sizes["MemTotal"]; !ok {
		return nil, fmt.Errorf("%s has no MemTotal", name)
	}
	return sizes, nil
}

func numaFile(id int, name string) string { return fmt.Sprintf("%s/node%d/%s", numaDir, id, name) }
