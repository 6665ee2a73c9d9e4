package backup

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
)

func parse(t *testing.T, args ...string) *Request {
	t.Helper()
	r, flags := &Request{}, pflag.NewFlagSet("", pflag.ContinueOnError)
	r.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return r
}

// A flag that Args forgot would silently be missing from every scheduled backup.
func TestArgsCarryEveryFlag(t *testing.T) {
	var args []string
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(Request).AddFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		// Check turns the files into recipients.
		if value := map[string]string{"bool": "true", "int": "3", "age": "36h"}[flag.Value.Type()]; value != "" {
			args = append(args, "--"+flag.Name+"="+value)
		} else if flag.Name != "recipients-file" {
			args = append(args, "--"+flag.Name+"=a in (b,c)")
		}
	})
	request := parse(t, args...)
	if diff := cmp.Diff(request, parse(t, request.Args()...)); diff != "" {
		t.Error(diff)
	}
}

func TestEachSelectionHasItsOwnSeries(t *testing.T) {
	seen := map[string]string{}
	for args, prefix := range map[string]string{
		"": "team", "-A": "all-namespaces", "--job=llm": "team.llm", "--kinds=secrets": "team-", "-l=a=b": "team-",
		"--namespaces=a,b": "namespaces-", "--namespaces=a*": "namespaces-", "--series=mine": "mine",
	} {
		r := parse(t, strings.Fields(args)...)
		r.Complete("team")
		if other, taken := seen[r.Series]; taken || !strings.HasPrefix(r.Series, prefix) {
			t.Errorf("%q has series %s, like %q", args, r.Series, other)
		}
		seen[r.Series] = args
	}
}
