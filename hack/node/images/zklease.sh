# shellcheck shell=bash disable=SC2154 # images.sh sources this.
# The real Dockerfile, on a stand-in for its Go image that borrows this machine's toolchain and
# caches. ARCH=arm64 builds for that architecture instead.
add_shell
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$rootfs/etc/ssl/certs/ca-certificates.crt"
commit "$(grep -oP 'FROM .* \K\S+/golang:\S+' "$root/Dockerfile")" --env PATH=/usr/local/go/bin:/bin \
  --env GOMODCACHE=/host/modules --env GOCACHE=/host/cache --env GOPROXY=off --env GOFLAGS=-buildvcs=false

# The build has no network, so this fetches the modules that it needs.
go -C "$root" list -deps ./cmd/... >/dev/null
# Debian's buildah does not set BUILDPLATFORM itself.
TMPDIR=$scratch buildah build --quiet --pull-never --network none --platform "linux/${ARCH:-$(go env GOHOSTARCH)}" \
  --build-arg "BUILDPLATFORM=linux/$(go env GOHOSTARCH)" \
  --volume "$(go -C "$root" env GOROOT):/usr/local/go:ro" --volume "$(go env GOMODCACHE):/host/modules:ro" \
  --volume "$(go env GOCACHE):/host/cache" --build-arg VERSION=e2e --tag localhost/zklease:e2e "$root" >/dev/null
archive localhost/zklease:e2e
