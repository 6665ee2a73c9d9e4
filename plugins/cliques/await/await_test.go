package await

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

func TestNamesAreThoseOfTheAPI(t *testing.T) {
	if got, want := apiGroup+"/"+apiVersion+" "+labelGang, api.GroupVersion().String()+" "+podspec.LabelGang; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLinksNoAPITypes(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../../cmd/agent-wait").Output()
	if err != nil {
		t.Fatal(err)
	}
	for name := range strings.Lines(string(packages)) {
		if strings.HasPrefix(name, "k8s.io/api/") || strings.HasPrefix(name, "sigs.k8s.io/controller-runtime") {
			t.Fatalf("every init container would pay in memory for %s", name)
		}
	}
}
