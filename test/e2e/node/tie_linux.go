//go:build e2e

package node

import "syscall"

// tiedToParent also keeps Ctrl-C from the guest, which the suite needs while it cleans up.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
