// Package version says which release is running.
package version

// release is set by the linker; see the Makefile.
var release = "v0.0.0-dev" //nolint:gochecknoglobals // -X needs a variable

// String returns the release, such as v1.2.0.
func String() string { return release }
