package main

import (
	"fmt"
	"io"
	"os"
	"strings"
)

const (
	tailLines = 15
	tailBytes = 8 << 10
)

func (c *cluster) logPath(server string) string {
	return c.path("logs/" + server + ".log")
}

// withLog appends the end of a server's log, which usually holds the cause.
func (c *cluster) withLog(err error, server string) error {
	tail, readErr := readTail(c.logPath(server))
	if readErr != nil || tail == "" {
		return err
	}
	return fmt.Errorf("%w\n%s ends:\n%s", err, c.logPath(server), tail)
}

func readTail(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-tailBytes), tailBytes))
	return lastLines(string(content), tailLines), err
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
