package cli

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// completeWithin is how long a shell may hang on the Tab key.
const completeWithin = 3 * time.Second

// Completer reads from the cluster what could stand in the place of a word. It need not filter by the word.
type Completer func(ctx context.Context, c *Connection, at Position) ([]string, error)

// Position is a command line that is being typed.
type Position struct {
	// Command has parsed the flags so far.
	Command *cobra.Command
	// Args are the finished arguments, and Word is the one under the cursor.
	Args []string
	Word string
}

// Flag returns the value of one of the command's flags, or "" if it has no such flag.
func (p Position) Flag(name string) string {
	if flag := p.Command.Flag(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}

// Complete makes a completion function that stays silent when the cluster is slow, absent or forbidding.
func (h Host) Complete(completer Completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completeWithin)
		defer cancel()
		// Discovery and credential plugins heed no context, so they are left behind rather than stopped.
		found := make(chan []string, 1)
		go func() {
			var values []string
			c, err := h.Connect(ctx)
			if err == nil {
				values, err = completer(ctx, c, Position{cmd, args, word})
			}
			if err != nil {
				cobra.CompDebugln(err.Error(), false)
			}
			found <- slices.DeleteFunc(values, needsQuotes)
		}()
		select {
		case values := <-found:
			return Choices(values...)(cmd, args, word)
		case <-ctx.Done():
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
	}
}

// needsQuotes keeps from the shell what it or the terminal might act on. No valid name is among that.
func needsQuotes(value string) bool {
	return strings.ContainsFunc(value, func(r rune) bool {
		return r > unicode.MaxASCII || (!unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-._/=:@+,", r))
	})
}

// CompleteNames is Complete for a command's arguments, of which it takes at most so many, or any number if most is negative.
func (h Host) CompleteNames(most int, completer Completer) cobra.CompletionFunc {
	complete := h.Complete(completer)
	return func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
		if most >= 0 && len(args) >= most {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		values, directive := complete(cmd, args, word)
		return slices.DeleteFunc(values, func(value string) bool { return slices.Contains(args, value) }), directive
	}
}

// NamesOf offers the names of a kind's objects: those of the namespace, if the kind has one.
func NamesOf(kind schema.GroupVersionKind) Completer {
	return func(ctx context.Context, c *Connection, _ Position) ([]string, error) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := c.List(ctx, list, client.InNamespace(c.Namespace)); err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		var found []string
		for _, obj := range list.Items {
			found = append(found, obj.Name)
		}
		return found, nil
	}
}

// Choices completes from fixed values. The cursor stays after one that ends in = or /, since more must follow.
func Choices(values ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
		matches := slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" || !strings.HasPrefix(value, word) })
		slices.Sort(matches)
		matches = slices.Compact(matches)
		finished := func(value string) bool { return !strings.HasSuffix(value, "=") && !strings.HasSuffix(value, "/") }
		if len(matches) > 0 && !slices.ContainsFunc(matches, finished) {
			return matches, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return matches, cobra.ShellCompDirectiveNoFileComp
	}
}

// CompleteFlag completes a flag's value. It does nothing if the command has no such flag, or completes it already.
func CompleteFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(name, complete) // those are its only two errors
}

// noFiles stops the shell from offering files for a command and those below it, unless a flag asks for them.
func noFiles(cmd *cobra.Command) {
	cmd.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
}

// Files leaves the completion to the shell, which offers the names of files.
func Files(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}
