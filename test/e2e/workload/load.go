package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// spin keeps one CPU busy, and some memory resident.
func spin(mebibytes int) {
	held := make([]byte, mebibytes<<20)
	for {
		for i := 0; i < len(held); i += 4096 {
			held[i]++
		}
	}
}

// show prints, every few seconds, a line of JSON with the files that match the patterns.
func show(patterns string) {
	for ; ; time.Sleep(5 * time.Second) {
		files := map[string]string{}
		for pattern := range strings.SplitSeq(patterns, ",") {
			names, _ := filepath.Glob(pattern)
			for _, name := range names {
				if data, err := os.ReadFile(name); err == nil {
					files[name] = strings.TrimSpace(string(data))
				}
			}
		}
		_ = json.NewEncoder(os.Stdout).Encode(struct { //nolint:errchkjson // nobody could be told
			Time  time.Time
			Files map[string]string
		}{time.Now(), files})
	}
}
