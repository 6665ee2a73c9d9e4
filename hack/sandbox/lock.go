package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"
	"syscall"
	"time"
)

// lockTimeout outlasts a cold build on a slow machine.
const lockTimeout = 2 * time.Hour

var errLocked = errors.New("another launcher holds it")

// lockDir creates dir if need be and locks it against other launchers. The
// kernel drops the lock with its holder, so a killed launcher leaves none.
func lockDir(ctx context.Context, dir string, progress *log.Logger) (unlock func(), err error) {
	announce := sync.OnceFunc(func() { progress.Printf("Waiting for another launcher to finish with %s", dir) })
	var held *os.File
	err = waitFor(ctx, "the lock on "+dir, lockTimeout, func(context.Context) (err error) {
		held, err = tryLockDir(dir)
		if errors.Is(err, errLocked) {
			announce()
		} else if err != nil {
			return finalError{fmt.Errorf("lock %s: %w", dir, err)}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return func() { _ = held.Close() }, nil
}

func tryLockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	// The previous holder may have removed the folder since it was opened.
	if errors.Is(err, syscall.EWOULDBLOCK) || (err == nil && !isStillAt(file, dir)) {
		err = errLocked
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func isStillAt(file *os.File, path string) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	current, err := os.Stat(path)
	return err == nil && os.SameFile(opened, current)
}
