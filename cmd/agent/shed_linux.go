package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// shedStartupPages gives back the parts of this program's file that are in memory. Starting up has
// touched much of every plugin, which a node's agent never runs; what it does run is read in again.
// It is only advice to the kernel, so a failure costs nothing else.
func shedStartupPages() {
	mappings, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mappings)) {
		var (
			start, end uintptr
			access     string
		)
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &access); err == nil && strings.HasPrefix(access, "r-") && strings.Contains(line, "/") {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_PAGEOUT)
		}
	}
}
