package store

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// loopbackOnly fails any request that is not for the mock, before it is sent.
type loopbackOnly struct{ mock string }

func (l loopbackOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if "http://"+r.URL.Host != l.mock {
		return nil, fmt.Errorf("unexpected request for %s", r.URL)
	}
	return http.DefaultTransport.RoundTrip(r)
}

// withoutAWS hides the settings of whoever runs the test.
func withoutAWS(t *testing.T) {
	for _, variable := range os.Environ() {
		if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "AWS_") {
			t.Setenv(key, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
}

func TestTheProfilesEndpoint(t *testing.T) {
	for config, want := range map[string]string{
		"[default]\nendpoint_url = https://a.example\n":                                                                           "https://a.example",
		"\ufeff[default] \r\nendpoint_url=https://a.example # ours\r\n":                                                           "https://a.example",
		"[default]\nendpoint_url = https://a.example\nservices = own\n[services own]\ns3 =\n  endpoint_url = https://b.example\n": "https://b.example",
		"[default]\rEndpoint_URL = https://a.example\r":                                                                           "https://a.example",
		"[default]\r\ns3 =\r\n  endpoint_url = https://b.example\r\n":                                                             "https://b.example",
		"[default\nendpoint_url = https://a.example\n":                                                                            "is not a valid AWS config file",
	} {
		withoutAWS(t)
		t.Setenv("AWS_CONFIG_FILE", filepath.Join(t.TempDir(), "config"))
		must(t, os.WriteFile(os.Getenv("AWS_CONFIG_FILE"), []byte(config), 0o600))
		if got, err := (Options{}).Resolved(); got.Endpoint != want && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %q, %v", config, got.Endpoint, err)
		}
	}
}

// Signing a URL sends no request.
func TestDualStackHostsAreOptIn(t *testing.T) {
	for setting, want := range map[string]string{"": "backups.s3.eu-west-1.amazonaws.com", "true": "backups.s3.dualstack.eu-west-1.amazonaws.com"} {
		t.Setenv("AWS_USE_DUALSTACK_ENDPOINT", setting)
		client, err := newClient(&url.URL{Scheme: "https", Host: "s3.amazonaws.com"}, "eu-west-1", credentials.NewStaticV4("id", "secret", ""), loopbackOnly{})
		must(t, err)
		if signed, err := client.PresignedGetObject(t.Context(), "backups", "key", time.Minute, nil); err != nil || signed.Host != want {
			t.Errorf("got %v, %v; want %s", signed, err, want)
		}
	}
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

	// The helper's path has a space, and it takes no argument.
	helper := filepath.Join(t.TempDir(), "get keys")
	must(t, os.WriteFile(helper, []byte("#!/bin/sh\necho '{\"Version\":1,\"AccessKeyId\":\"from-process'$1'\",\"SecretAccessKey\":\"s\"}'\n"), 0o700))
	config := func(lines string) string {
		path := filepath.Join(t.TempDir(), "config")
		must(t, os.WriteFile(path, []byte("[default]\n"+lines+"\n"), 0o600))
		return "AWS_EC2_METADATA_DISABLED= AWS_CONFIG_FILE=" + path
	}

	for name, tc := range map[string]struct{ env, want string }{
		"a process of one quoted word":   {config(`credential_process = "` + helper + `"`), "from-process"},
		"a process with an argument":     {config(`credential_process = "` + helper + `" '-a#b'`), "from-process-a#b"},
		"a process that fails":           {config("credential_process = false now"), "credential_process of AWS profile"},
		"a default profile with SSO":     {config("sso_session = work"), `profile "default" has no keys`},
		"a default profile with a role":  {config("role_arn = arn:aws:iam::1:role/r"), `profile "default" has no keys`},
		"a default profile with neither": {config("region = eu-west-1"), "from-role"},
		"variables come first":           {"AWS_ACCESS_KEY_ID=from-env AWS_SECRET_ACCESS_KEY=s AWS_PROFILE=work", "from-env"},
		"a profile":                      {"AWS_PROFILE=work", "from-file"},
		"the instance's role":            {"AWS_EC2_METADATA_DISABLED=", "from-role"},
		"a container's role":             {"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + metadata.URL + "/role", "from-role"},
		"metadata turned off":            {"", "found no AWS credentials"},
		"a profile that has no keys":     {"AWS_PROFILE=other AWS_EC2_METADATA_DISABLED=", `profile "other" has no keys`},
	} {
		t.Run(name, func(t *testing.T) {
			withoutAWS(t)
			t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.URL)
			t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
			for _, variable := range strings.Fields(tc.env) {
				key, value, _ := strings.Cut(variable, "=")
				t.Setenv(key, value)
			}
			asked.Store(false)
			profile, err := readProfile()
			must(t, err)
			found, err := findCredentials(profile, "", loopbackOnly{metadata.URL})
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
