package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const killTimeout = 30 * time.Second

// process identifies a server across launcher runs. The kernel reuses pids, but
// not together with a start time.
type process struct {
	PID     int    `json:"pid"`
	Started string `json:"started"`
}

// startProcess starts a server in a session of its own, so that it outlives the launcher and its terminal.
func startProcess(program string, args, env []string, home, logPath string) (process, error) {
	logFile, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return process{}, err
	}
	defer func() { _ = logFile.Close() }()

	cmd := exec.Command(program, args...)
	cmd.Dir = home
	// Nothing is inherited: the servers would obey KUBECONFIG, ~/.kwok, KWOK_*, ETCD_* and proxy settings.
	cmd.Env = append([]string{"HOME=" + home}, env...)
	cmd.Stdout, cmd.Stderr = logFile, logFile
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return process{}, err
	}
	// Reaping starts only after this look-up, so the pid cannot have been reused.
	started, err := startTime(cmd.Process.Pid)
	if err != nil {
		_ = cmd.Process.Kill()
	}
	go func() { _ = cmd.Wait() }()
	return process{PID: cmd.Process.Pid, Started: started}, err
}

func (p process) isRunning() bool {
	if p.PID <= 1 || p.Started == "" {
		return false
	}
	started, err := startTime(p.PID)
	return err == nil && started == p.Started
}

// kill skips graceful shutdown: no server has anything to save, and the API
// server would wait a minute for its watchers.
func (p process) kill(ctx context.Context) error {
	if !p.isRunning() {
		return nil
	}
	if err := syscall.Kill(p.PID, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("kill process %d: %w", p.PID, err)
	}
	return waitFor(ctx, fmt.Sprintf("process %d to end", p.PID), killTimeout, func(context.Context) error {
		if p.isRunning() {
			return errors.New("it is still running")
		}
		return nil
	})
}
