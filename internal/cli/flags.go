package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-grove/grove/internal/view"
)

// dryRun is the value of --dry-run.
type dryRun string

const (
	dryRunNone   dryRun = "none"
	dryRunClient dryRun = "client"
	dryRunServer dryRun = "server"
)

func (d *dryRun) String() string { return string(*d) }
func (d *dryRun) Type() string   { return "mode" }

func (d *dryRun) Set(value string) error {
	if !slices.Contains([]dryRun{dryRunNone, dryRunClient, dryRunServer}, dryRun(value)) {
		return errors.New("choose none, client or server")
	}
	*d = dryRun(value)
	return nil
}

func (d *dryRun) addTo(cmd *cobra.Command) {
	*d = dryRunNone
	cmd.Flags().Var(d, "dry-run", "none, client (send no write) or server (submit writes that are not stored)")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = string(dryRunClient)
	CompleteFlag(cmd, "dry-run", Choices(string(dryRunNone), string(dryRunClient), string(dryRunServer)))
}

// suffix labels a line of output as kubectl does.
func (d *dryRun) suffix() string {
	return map[dryRun]string{dryRunClient: " (dry run)", dryRunServer: " (server dry run)"}[*d]
}

// timeout is the value of --timeout.
type timeout time.Duration

func (t *timeout) String() string { return time.Duration(*t).String() }
func (t *timeout) Type() string   { return "duration" }

func (t *timeout) Set(value string) error {
	d, err := time.ParseDuration(value)
	if err != nil || d < 0 {
		return errors.New("give a duration such as 90s or 10m, or 0 for no limit")
	}
	*t = timeout(d)
	return nil
}

func (t *timeout) addTo(cmd *cobra.Command, fallback time.Duration) {
	*t = timeout(fallback)
	cmd.Flags().Var(t, "timeout", "fail after this long, such as 10m; 0 means no timeout")
}

// deadline is zero for no limit.
func (t *timeout) deadline(now time.Time) time.Time {
	if *t == 0 {
		return time.Time{}
	}
	return now.Add(time.Duration(*t))
}

// context ends at the timeout, if there is one.
func (t *timeout) context(ctx context.Context) (context.Context, context.CancelFunc) {
	if *t == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(*t))
}

// ParseSelector reads the value of --selector.
func ParseSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w; write it as in team=vision,tier!=test", err)
	}
	return selector, nil
}

// confirm asks before something is destroyed. Without a terminal nobody can answer.
func (a *app) confirm(ctx context.Context, yes bool, question string) error {
	if yes {
		return nil
	}
	if !printers.IsTerminal(a.In) {
		return fmt.Errorf("cannot ask without a terminal: %s Pass --yes to go ahead", question)
	}
	fmt.Fprint(a.ErrOut, view.Safe(question), " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.In).ReadString('\n') // what lacks its newline is a no
		answers <- line
	}()
	// Without Enter, the cursor is still on the question's line.
	select {
	case <-ctx.Done():
		fmt.Fprintln(a.ErrOut)
		return context.Cause(ctx)
	case line := <-answers:
		if !strings.HasSuffix(line, "\n") {
			fmt.Fprintln(a.ErrOut)
		} else if answer := strings.ToLower(strings.TrimSpace(line)); answer == "y" || answer == "yes" {
			return nil
		}
		return errors.New("cancelled; nothing was changed")
	}
}
