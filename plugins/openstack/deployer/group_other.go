//go:build !unix

package deployer

import "os/exec"

func runGroup(cmd *exec.Cmd) error { return cmd.Run() }
