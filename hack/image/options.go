package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

type options struct {
	// source is the absolute path of a main package's folder.
	source string
	// beside has the folders of further programs, which go next to the entrypoint.
	beside  []string
	tags    string
	ldflags string
	name    imageName
	// architectures are values of GOARCH, in the order given.
	architectures []string
	license       []byte
	labels        map[string]string
	created       time.Time
	push          bool
	output        string
}

// entrypoint is named after the program's folder.
func (o options) entrypoint() string {
	return "/" + filepath.Base(o.source)
}

func parseOptions(args []string, usage io.Writer) (options, error) {
	o := options{labels: map[string]string{}}
	flags := flag.NewFlagSet("image", flag.ContinueOnError)
	flags.SetOutput(usage)
	source := flags.String("source", "", "`folder` of a Go main package; the entrypoint takes its name")
	imageName := flags.String("name", "", "the image's name, with a tag")
	platforms := flags.String("platforms", "linux/amd64,linux/arm64", "platforms to build for")
	license := flags.String("license", "", "`file` to include as /LICENSE")
	flags.StringVar(&o.tags, "tags", "", "build tags, separated by commas")
	flags.StringVar(&o.ldflags, "ldflags", "", "flags for the Go linker")
	flags.BoolVar(&o.push, "push", false, "push the image to the registry in its name")
	flags.StringVar(&o.output, "output", "", "`file` to write the image to, as a tar archive")
	flags.Func("beside", "`folder` of a further main package, to put next to the entrypoint; may be repeated", func(folder string) error {
		folder, err := filepath.Abs(folder)
		o.beside = append(o.beside, folder)
		return err
	})
	flags.Func("label", "`KEY=VALUE`; may be repeated; an empty value is left out", o.addLabel)
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	case *source == "":
		return o, errors.New("no program to build; give its folder with -source")
	case o.push == (o.output != ""):
		return o, errors.New("give either -push or -output FILE")
	}

	var err error
	if o.name, err = parseName(*imageName); err != nil {
		return o, err
	}
	if o.push && o.name.isBare() {
		return o, fmt.Errorf("%[1]s names no registry to push to; give a name like registry.example/team/%[1]s", o.name.short())
	}
	if o.source, err = filepath.Abs(*source); err != nil {
		return o, err
	}
	if o.architectures, err = parsePlatforms(*platforms); err != nil {
		return o, err
	}
	if *license != "" {
		if o.license, err = os.ReadFile(*license); err != nil {
			return o, fmt.Errorf("read the license: %w", err)
		}
	}
	o.created, err = parseEpoch(os.Getenv("SOURCE_DATE_EPOCH"))
	return o, err
}

func (o options) addLabel(pair string) error {
	key, value, found := strings.Cut(pair, "=")
	if !found || key == "" {
		return errors.New("give KEY=VALUE")
	}
	if value != "" {
		o.labels[key] = value
	}
	return nil
}

func parsePlatforms(list string) ([]string, error) {
	var architectures []string
	for _, platform := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		if platform != "linux/amd64" && platform != "linux/arm64" {
			return nil, fmt.Errorf("platform %q is not supported; choose linux/amd64, linux/arm64 or both", platform)
		}
		if architecture := strings.TrimPrefix(platform, "linux/"); !slices.Contains(architectures, architecture) {
			architectures = append(architectures, architecture)
		}
	}
	if len(architectures) == 0 {
		return nil, errors.New("no platform to build for; choose linux/amd64, linux/arm64 or both")
	}
	return architectures, nil
}

// parseEpoch never falls back on the clock, which would change the digest.
func parseEpoch(seconds string) (time.Time, error) {
	if seconds == "" {
		return time.Unix(0, 0).UTC(), nil
	}
	n, err := strconv.ParseUint(seconds, 10, 32)
	if err != nil {
		return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH is %q; set it to seconds since 1970, or unset it", seconds)
	}
	return time.Unix(int64(n), 0).UTC(), nil
}
