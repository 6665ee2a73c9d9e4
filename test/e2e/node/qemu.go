//go:build e2e && unix

package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const (
	loopback = "127.0.0.1"
	// hostFromGuest is where QEMU's user-mode network shows the host's loopback.
	hostFromGuest = "10.0.2.2"
	// guestAddress is the one that sbin/start-node sets.
	guestAddress = "10.0.2.15"
	// With norandmaps a program keeps its addresses, so the emulator translates it once and not at each start.
	kernelArgs = "console=ttyS0 quiet panic=-1 mitigations=off norandmaps numa_balancing=disable"
)

// qemuCommand boots the guest with its console on stdout. The guest ends with ctx.
func qemuCommand(ctx context.Context, s software, initramfs string, kubeletPort int, emulate bool) (*exec.Cmd, error) {
	kernels, err := filepath.Glob(filepath.Join(s.guest, "boot", "vmlinuz-*"))
	if err != nil || len(kernels) == 0 {
		return nil, fmt.Errorf("no kernel in %s; remove that folder to unpack it again", s.guest)
	}
	// QEMU takes the first accelerator that works.
	args := []string{"-accel", "kvm", "-accel", "tcg", "-cpu", "max"}
	cores := min(max(runtime.NumCPU()/2, 1), 2)
	if emulate || !hasHardwareVirtualization() {
		// On a busy host, emulated CPUs with a thread each would spend their time waiting for each other.
		args, cores = []string{"-accel", "tcg,thread=single", "-cpu", "qemu64"}, 1
	}
	args = append(args, twoSockets(cores)...)
	args = append(args,
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-m", "3G", "-kernel", kernels[0], "-initrd", initramfs, "-append", kernelArgs,
		"-netdev", fmt.Sprintf("user,id=net,ipv6=off,hostfwd=tcp:%s:%[2]d-:%[2]d", loopback, kubeletPort),
		"-device", "virtio-net-pci,netdev=net,romfile=",
	)
	if s.qemu == "" {
		return exec.CommandContext(ctx, qemuProgram, args...), nil
	}
	usr := filepath.Join(s.qemu, "usr")
	cmd := exec.CommandContext(ctx, usr+"/bin/"+qemuProgram, append(args, "-L", usr+"/share/qemu", "-L", usr+"/share/seabios")...)
	cmd.Env = append(os.Environ(),
		"LD_LIBRARY_PATH="+usr+"/lib/x86_64-linux-gnu:"+s.qemu+"/lib/x86_64-linux-gnu",
		"QEMU_MODULE_DIR="+usr+"/lib/x86_64-linux-gnu/qemu",
	)
	return cmd, nil
}

// twoSockets makes each socket a NUMA node. Their sizes differ, so that a report cannot confuse them unnoticed.
func twoSockets(cores int) []string {
	args := []string{"-smp", fmt.Sprintf("%d,sockets=2,cores=%d,threads=1", 2*cores, cores)}
	for id, size := range []string{"2G", "1G"} {
		args = append(args,
			"-object", fmt.Sprintf("memory-backend-ram,id=memory%d,size=%s", id, size),
			"-numa", fmt.Sprintf("node,nodeid=%d,memdev=memory%[1]d", id), "-numa", fmt.Sprintf("cpu,node-id=%d,socket-id=%[1]d", id))
	}
	return args
}

// hasHardwareVirtualization is asked because, without it, /dev/kvm may open and yet never run the guest.
func hasHardwareVirtualization() bool {
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	flags := strings.Fields(string(cpu))
	return slices.Contains(flags, "vmx") || slices.Contains(flags, "svm")
}

// runTied runs the command to its end, and has the kernel kill it should this process die first.
func runTied(cmd *exec.Cmd, logPath string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	// The kernel ties a child to the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, tiedToParent()
	return errors.Join(cmd.Run(), log.Close())
}
