//go:build !linux

package main

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"
)

// startTime says when a process started, or returns "" if it has ended.
func startTime(pid int) (string, error) {
	cmd := exec.Command("/bin/ps", "-o", "stat=", "-o", "lstart=", "-p", strconv.Itoa(pid))
	// The answer must not depend on the caller's zone or language.
	cmd.Env = []string{"TZ=UTC", "LC_ALL=C"}
	output, err := cmd.Output()
	// ps exits with 1 when it finds no such process.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	fields := strings.Fields(string(output))
	if len(fields) == 0 || strings.HasPrefix(fields[0], "Z") {
		return "", nil
	}
	return strings.Join(fields[1:], " "), nil
}
