package store

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-ini/ini"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	// Off a cloud, nothing answers at the metadata address, and that must not take long to find out.
	metadataAnswersWithin = 2 * time.Second
	rolesAnswerWithin     = 30 * time.Second
)

var errNoCredentials = errors.New("found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")

// profile is the section of ~/.aws/config that applies.
type profile struct{ path, section, region, endpoint string }

func readProfile() profile {
	home, _ := os.UserHomeDir() // without one there is no file
	p := profile{path: cmp.Or(os.Getenv("AWS_CONFIG_FILE"), filepath.Join(home, ".aws", "config")), section: "default"}
	if name := os.Getenv("AWS_PROFILE"); name != "" && name != p.section {
		p.section = "profile " + name
	}
	if config, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true}, p.path); err == nil {
		section := config.Section(p.section)
		p.region, p.endpoint = section.Key("region").String(), section.Key("endpoint_url").String()
	}
	return p
}

// findCredentials looks where the AWS command line does, in its order. It never settles for anonymous access.
func findCredentials(p profile, region string, transport http.RoundTripper) (*credentials.Credentials, error) {
	for _, provider := range []credentials.Provider{
		&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.FileAWSCredentials{Filename: p.path, Profile: p.section},
	} {
		found := credentials.New(provider)
		if value, err := found.GetWithContext(nil); err == nil && value.AccessKeyID != "" && value.SecretAccessKey != "" {
			return found, nil
		}
	}
	role := &credentials.IAM{Region: region, Client: &http.Client{Transport: transport, Timeout: rolesAnswerWithin}}
	switch name := os.Getenv("AWS_PROFILE"); {
	case name != "":
		// To go on would be to act as somebody whom the user did not name.
		return nil, fmt.Errorf("AWS profile %q has no keys and no credential_process that works; for SSO or a role, use aws configure export-credentials", name)
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		role.Endpoint = os.Getenv("AWS_ENDPOINT_URL_STS")
	case os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "", os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != "":
	case strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		return nil, errNoCredentials
	default:
		role.Endpoint, role.Client.Timeout = os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), metadataAnswersWithin
	}
	found := credentials.New(role)
	if _, err := found.GetWithContext(nil); err != nil {
		return nil, fmt.Errorf("%w (asking for a role: %s)", errNoCredentials, err.Error())
	}
	return found, nil
}
