//go:build e2e && unix && !linux

package node

import "syscall"

// tiedToParent lets the suite compile where it can test only a cluster of the user's.
func tiedToParent() *syscall.SysProcAttr {
	return nil
}
