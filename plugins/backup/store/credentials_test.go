package store

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// loopbackOnly fails any request that is not for the mock, before it is sent.
type loopbackOnly struct{ mock string }

func (l loopbackOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if "http://"+r.URL.Host != l.mock {
		return nil, fmt.Errorf("unexpected request for %s", r.URL)
	}
	return http.DefaultTransport.RoundTrip(r)
}

func TestCredentials(t *testing.T) {
	var asked atomic.Bool
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(true)
		if strings.HasSuffix(r.URL.Path, "/role") {
			fmt.Fprintf(w, `{"Code":"Success","AccessKeyId":"from-role","SecretAccessKey":"s","Expiration":%q}`, time.Now().Add(time.Hour).Format(time.RFC3339))
		} else {
			fmt.Fprint(w, "role")
		}
	}))
	defer metadata.Close()
	file := filepath.Join(t.TempDir(), "credentials")
	must(t, os.WriteFile(file, []byte("[work]\naws_access_key_id = from-file\naws_secret_access_key = s\n"), 0o600))

	for name, tc := range map[string]struct{ env, want string }{
		"variables come first":       {"AWS_ACCESS_KEY_ID=from-env AWS_SECRET_ACCESS_KEY=s AWS_PROFILE=work", "from-env"},
		"a profile":                  {"AWS_PROFILE=work", "from-file"},
		"the instance's role":        {"AWS_EC2_METADATA_DISABLED=", "from-role"},
		"a container's role":         {"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + metadata.URL + "/role", "from-role"},
		"metadata turned off":        {"", "found no AWS credentials"},
		"a profile that has no keys": {"AWS_PROFILE=other AWS_EC2_METADATA_DISABLED=", `profile "other" has no keys`},
	} {
		t.Run(name, func(t *testing.T) {
			for _, variable := range os.Environ() {
				if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "AWS_") {
					t.Setenv(key, "")
				}
			}
			t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.URL)
			t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
			t.Setenv("AWS_CONFIG_FILE", file+".absent")
			for _, variable := range strings.Fields(tc.env) {
				key, value, _ := strings.Cut(variable, "=")
				t.Setenv(key, value)
			}
			asked.Store(false)
			found, err := findCredentials(readProfile(), "", loopbackOnly{metadata.URL})
			got := fmt.Sprint(err)
			if err == nil {
				value, err := found.GetWithContext(nil)
				must(t, err)
				got = value.AccessKeyID
			}
			if !strings.Contains(got, tc.want) || asked.Load() != (tc.want == "from-role") {
				t.Errorf("got %q, want %q; metadata asked: %t", got, tc.want, asked.Load())
			}
		})
	}
}
