package handover

// Go initialises a package once its imports are, so each further import would make this one later.
import (
	"os"
	"syscall"
)

func init() {
	if len(os.Args) < 2 || os.Args[1] != "wait" {
		return
	}
	if self, err := os.Executable(); err == nil {
		// It returns only if it fails.
		_ = syscall.Exec(self+"-wait", os.Args, os.Environ())
	}
}
