# shellcheck shell=bash disable=SC2154 # images.sh sources this.
# The real Dockerfile, on a stand-in for its Go image that borrows this machine's toolchain and
# caches. ARCH=arm64 builds for that architecture instead.
add_shell
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$rootfs/etc/ssl/certs/ca-certificates.crt"
commit "$(grep -oP 'FROM .* \K\S+/golang:\S+' "$root/Dockerfile")" --env PATH=/usr/local/go/bin:/bin \
  --env GOMODCACHE=/host/modules --env GOCACHE=/host/cache --env GOPROXY=off --env GOFLAGS=-buildvcs=false

# build SOURCE TAG
build() {
  # The build has no network, so this fetches the modules that it needs.
  go -C "$1" list -deps ./cmd/... >/dev/null
  # Debian's buildah does not set BUILDPLATFORM itself.
  TMPDIR=$scratch buildah build --quiet --pull-never --network none --platform "linux/${ARCH:-$(go env GOHOSTARCH)}" \
    --build-arg "BUILDPLATFORM=linux/$(go env GOHOSTARCH)" \
    --volume "$(go -C "$1" env GOROOT):/usr/local/go:ro" --volume "$(go env GOMODCACHE):/host/modules:ro" \
    --volume "$(go env GOCACHE):/host/cache" --build-arg "VERSION=$2" --tag "localhost/zklease:$2" "$1" >/dev/null
  archive "localhost/zklease:$2"
}

build "$root" e2e
released=$("$root/hack/released.sh")
name=zklease-released build "$released" released
