// Package version holds the one version that all three programs share.
package version

import "runtime/debug"

// Version is set at link time for a release. Otherwise it is the one that go install recorded.
var Version = "dev"

func init() {
	if info, ok := debug.ReadBuildInfo(); ok && Version == "dev" && info.Main.Version != "" && info.Main.Version != "(devel)" {
		Version = info.Main.Version
	}
}
