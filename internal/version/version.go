// Package version holds the one version that all three programs share.
package version

// Version is set at link time for a release.
var Version = "dev"
