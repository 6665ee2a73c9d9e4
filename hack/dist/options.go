package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const allPlatforms = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64"

var (
	// releaseVersion is what krew accepts: a semantic version after a v.
	releaseVersion = regexp.MustCompile(`^v(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-` + prerelease + `(\.` + prerelease + `)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$`)
	// pinnedImage has a tag or a digest, and nothing that the linker's flags or YAML would take apart.
	pinnedImage = regexp.MustCompile(`^([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*|(:\w[\w.-]*)?@sha256:[0-9a-f]{64})$`)
)

const prerelease = `(0|[1-9]\d*|\d*[A-Za-z-][0-9A-Za-z-]*)`

type options struct {
	source, output string
	version, image string
	// url is the folder that will serve the archives, without a final slash.
	url       string
	platforms []platform
	modified  time.Time
}

// platform is in Go's terms, which are krew's too.
type platform struct{ OS, Arch string }

// Binary is the plugin's file name.
func (p platform) Binary() string {
	if p.OS == "windows" {
		return "kubectl-grove.exe"
	}
	return "kubectl-grove"
}

func parseOptions(args []string, usage io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("dist", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.StringVar(&o.source, "source", ".", "the repository's root `folder`")
	flags.StringVar(&o.output, "output", "dist", "`folder` to write to")
	flags.StringVar(&o.version, "version", "", "the release, such as v1.2.0")
	flags.StringVar(&o.image, "image", "", "the agent's image, which becomes the default of install")
	flags.StringVar(&o.url, "url", "", "the address of the folder that will serve the archives")
	platforms := flags.String("platforms", allPlatforms, "platforms to build for")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	case o.output == "":
		return o, errors.New("no folder to write to; give one such as dist")
	case !releaseVersion.MatchString(o.version):
		return o, fmt.Errorf("krew would refuse the version %q; give one such as v1.2.0 or v1.2.0-rc.1", o.version)
	case !pinnedImage.MatchString(o.image):
		return o, fmt.Errorf("%q is no image with a tag or a digest; give one such as registry.example/grove-agent:v1.2.0", o.image)
	}
	o.url = strings.TrimRight(o.url, "/")
	switch address, err := url.Parse(o.url); {
	case err == nil && address.User != nil:
		return o, errors.New("the download address holds credentials, which the manifest would publish; leave them out")
	case err != nil || (address.Scheme != "http" && address.Scheme != "https") || address.Host == "" || strings.ContainsAny(o.url, "?# "):
		return o, fmt.Errorf("krew cannot download from %q; give a folder's address, such as https://downloads.example/grove/v1.2.0", o.url)
	}
	if o.platforms, err = parsePlatforms(*platforms); err != nil {
		return o, err
	}
	o.modified, err = parseEpoch(os.Getenv("SOURCE_DATE_EPOCH"))
	return o, err
}

func parsePlatforms(list string) ([]platform, error) {
	var platforms []platform
	for _, name := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		if !slices.Contains(strings.Split(allPlatforms, ","), name) {
			return nil, fmt.Errorf("platform %q is not supported; choose among %s", name, allPlatforms)
		}
		if system, arch, _ := strings.Cut(name, "/"); !slices.Contains(platforms, platform{system, arch}) {
			platforms = append(platforms, platform{system, arch})
		}
	}
	if len(platforms) == 0 {
		return nil, errors.New("no platform to build for; choose among " + allPlatforms)
	}
	return platforms, nil
}

// parseEpoch never falls back on the clock, which would change the checksums.
func parseEpoch(seconds string) (time.Time, error) {
	// A zip file holds no earlier date.
	earliest := time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)
	if seconds == "" {
		return earliest, nil
	}
	n, err := strconv.ParseUint(seconds, 10, 32)
	if err != nil {
		return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH is %q; set it to seconds since 1970, or unset it", seconds)
	}
	return time.Unix(max(int64(n), earliest.Unix()), 0).UTC(), nil
}

// caveats says what makes this build unfit for other people.
func (o options) caveats() (caveats []string) {
	if address, _ := url.Parse(o.url); address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback() {
		caveats = append(caveats, "the manifest downloads from "+o.url+", which is good only for a trial; set DOWNLOAD_URL for a release")
	}
	if !strings.Contains(o.image, "/") {
		caveats = append(caveats, "the image "+o.image+" names no registry, so install will need --image; set IMAGE for a release")
	}
	return caveats
}
