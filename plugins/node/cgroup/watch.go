package cgroup

import (
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"
)

// PodWatch tells when a pod's cgroup comes or goes.
type PodWatch struct {
	tree    *Tree
	watcher *fsnotify.Watcher
}

// WatchPods calls changed, which must not block, until the watch is closed. It watches nothing before Follow.
func (t *Tree) WatchPods(changed func()) (*PodWatch, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			select {
			case event, open := <-watcher.Events:
				if !open {
					return
				}
				if event.Has(fsnotify.Create|fsnotify.Remove) && strings.Contains(filepath.Base(event.Name), "pod") {
					changed()
				}
			case _, open := <-watcher.Errors:
				if !open {
					return
				}
				// Events were lost.
				changed()
			}
		}
	}()
	return &PodWatch{t, watcher}, nil
}

// Follow adds a layout's directories. Call it again and again: one that is missing may yet be made.
func (w *PodWatch) Follow(l Layout) {
	for _, dir := range l.ClassDirs() {
		if _, err := w.tree.cpu.Stat(dir); err == nil {
			_ = w.watcher.Add(filepath.Join(w.tree.cpu.Name(), dir))
		}
	}
}

// Close ends the watch.
func (w *PodWatch) Close() { _ = w.watcher.Close() }
