//go:build unix

package deployer

import (
	"os/exec"
	"syscall"
	"time"
)

// stopPatience is how long a program has to stop by itself.
const stopPatience = 10 * time.Second

// runGroup runs a program so that the end of its context stops its workers too, and none outlives it.
func runGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = stopPatience
	err := cmd.Run()
	if err != nil && cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the group may be empty by now
	}
	return err
}
