package shell

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestAShellGetsTheWordsBack(t *testing.T) {
	words := []string{"", "sp ace; $(echo x)/", "it's", "*", "~", "a\nb", `back\slash`, "`echo x`", "#", "é", "--kinds=a,b"}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\0' `+Join(words...)).Output()
	if got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"); err != nil || !slices.Equal(got, words) {
		t.Errorf("got %q, %v", got, err)
	}
	if got := Join("list", "s3://backups/team/", "--s3-endpoint=https://s3.example:9000"); strings.Contains(got, "'") {
		t.Errorf("plain words were quoted: %s", got)
	}
}
