package playbooks

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// lastLines is how much of a failed program's output reaches the generator's status.
const lastLines = 3

// invoke runs one of TripleO's programs, which finds Heat through its environment.
func (j *Job) invoke(ctx context.Context, dir, program string, args ...string) error {
	path, err := task.Find(program)
	if err != nil {
		return err
	}
	line := program + " " + strings.Join(args, " ")
	j.say("Running %s", line)
	output := &transcript{job: j}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, output, output, 10*time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "OS_CLOUD=") })
	// Python's caches would be pushed, and differ each time.
	cmd.Env = slices.Concat(cmd.Env, j.Heat.Environment(), []string{"PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1"})
	err = cmd.Run()
	output.add(output.partial.String())
	if err != nil {
		return task.Fail("ProgramFailed", "%s: %v: %s", line, err, strings.Join(output.last, " | "))
	}
	return nil
}

// transcript logs whole lines, so that no password escapes the mask by arriving in two pieces.
type transcript struct {
	job     *Job
	partial bytes.Buffer
	last    []string
}

func (t *transcript) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		if t.partial.Write(piece); bytes.HasSuffix(piece, []byte("\n")) {
			t.add(t.partial.String())
			t.partial.Reset()
		}
	}
	return len(data), nil
}

func (t *transcript) add(line string) {
	if line = strings.TrimRight(line, " \r\n"); line != "" {
		t.job.say("  %s", line)
		t.last = append(t.last[max(0, len(t.last)-lastLines+1):], strings.TrimSpace(line))
	}
}
