package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// startTime says when a process started, or returns "" if it has ended.
func startTime(pid int) (string, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	// Fields are counted from the end of the command's name, which may hold spaces.
	const stateField, startField = 0, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startField {
		return "", fmt.Errorf("process %d has an unreadable status: %q", pid, stat)
	}
	if state := fields[stateField]; state == "Z" || state == "X" {
		return "", nil
	}
	// The time is in ticks since boot, so it takes the boot's id to make it unique.
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	return fields[startField] + "@" + strings.TrimSpace(string(boot)), nil
}
