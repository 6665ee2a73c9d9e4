package store

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-ini/ini"

	"github.com/kubectl-grove/grove/plugins/backup/archive"
)

// profile is the settings in ~/.aws that apply.
type profile struct {
	name string
	// named says that the user chose it.
	named    bool
	settings map[string]string
}

// readProfile fails for a file that it cannot understand: without the file's endpoint, a backup would go to Amazon.
func readProfile() (profile, error) {
	chosen := cmp.Or(os.Getenv("AWS_PROFILE"), os.Getenv("AWS_DEFAULT_PROFILE"))
	p := profile{name: cmp.Or(chosen, "default"), named: chosen != ""}
	config, err := readAWSFile("AWS_CONFIG_FILE", "config")
	if err != nil {
		return p, err
	}
	keys, err := readAWSFile("AWS_SHARED_CREDENTIALS_FILE", "credentials")
	if err != nil {
		return p, err
	}
	sections := []*ini.Section{config.Section("profile " + p.name), keys.Section(p.name)}
	if p.name == "default" {
		sections = append([]*ini.Section{config.Section(p.name)}, sections...)
	}
	p.settings = map[string]string{}
	for _, section := range sections {
		for _, key := range section.Keys() {
			p.settings[key.Name()] = key.Value()
		}
	}
	for _, section := range append(sections, config.Section("services "+p.get("services"))) {
		for _, nested := range section.Key("s3").NestedValues() {
			if name, value, _ := strings.Cut(nested, "="); strings.TrimSpace(name) == "endpoint_url" {
				p.settings["endpoint_url"] = value
			}
		}
	}
	return p, nil
}

func (p profile) get(setting string) string {
	return strings.Trim(p.settings[setting], " \t\"'")
}

func readAWSFile(variable, name string) (*ini.File, error) {
	home, _ := os.UserHomeDir() // without one there is no file
	path := cmp.Or(os.Getenv(variable), filepath.Join(home, ".aws", name))
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		return ini.Empty(), nil //nolint:nilerr // most pods and many users have no such file
	}
	text, err := archive.ReadText(path)
	if err != nil {
		return nil, err
	}
	file, err := ini.LoadSources(ini.LoadOptions{InsensitiveKeys: true, AllowNestedValues: true, PreserveSurroundedQuote: true, SpaceBeforeInlineComment: true}, []byte(text))
	if err != nil {
		// The parser's message would quote the line, which may hold a key.
		return nil, fmt.Errorf("%s is not a valid AWS %s file; correct it, or name another in %s", path, name, variable)
	}
	return file, nil
}

// Resolved fills in the endpoint and the region from the environment and the AWS profile. For Amazon's S3, the endpoint stays empty.
func (o Options) Resolved() (Options, error) {
	p, err := readProfile()
	return o.with(p), err
}

func (o Options) with(p profile) Options {
	o.Endpoint = cmp.Or(o.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), p.get("endpoint_url"))
	o.Region = cmp.Or(o.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), p.get("region"))
	return o
}
