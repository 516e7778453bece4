#!/usr/bin/env bash
# Builds a release into a directory, which it empties of any earlier one: an archive of the programs
# for each platform, the chart, install.yaml and their checksums.
#
#   VERSION=v1.2.3 IMAGE=registry.example.com/zklease PLATFORMS='linux/amd64 darwin/arm64' hack/dist.sh DIRECTORY
set -euo pipefail
mkdir -p "${1:?name the directory to build into}"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."
PATH=$(hack/tools.sh --bin):$PATH

fail() {
  echo "dist: $*" >&2
  exit 1
}

# One version names the programs, the chart and the image's tag, so it must suit all three.
version=${VERSION:?give a version, such as v1.2.3}
[[ $version =~ ^[0-9A-Za-z][-.0-9A-Za-z]*$ ]] || fail "VERSION is '$version': give one like v1.2.3"
version=${version#v}
[[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-|$) ]] || version=0.0.0-g${VERSION//./-}
image=${IMAGE:?give the repository of the image}
[[ $image =~ ^([-.a-z0-9]+(:[0-9]+)?/)?[-._/a-z0-9]+$ ]] || fail "IMAGE is '$image': give a repository in lower case, without a tag"
platforms=${PLATFORMS:?give the platforms, such as linux/amd64}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/release"
# macOS has BSD's tar, which would also pack each file's extended attributes.
tar_flags=(--owner 0 --group 0)
[[ $(tar --version) == *GNU* ]] || tar_flags=(--uid 0 --gid 0 --no-xattrs --no-mac-metadata)

for platform in ${platforms//,/ }; do
  [[ $platform =~ ^(linux|darwin)/[a-z0-9]+$ ]] || fail "PLATFORMS has '$platform': give each like linux/amd64 or darwin/arm64"
  echo "dist: building $version for $platform"
  name=zklease_${version}_${platform/\//_}
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath \
    -ldflags "-s -w -X github.com/zklease/zklease/internal/version.Version=$version" -o "$scratch/$name/" ./cmd/...
  cp LICENSE "$scratch/$name"
  (cd "$scratch/$name" && tar -czf "../release/$name.tar.gz" --numeric-owner "${tar_flags[@]}" -- *)
done

cp -R charts/zklease "$scratch/chart"
sed "s|^  repository: \"\"$|  repository: $image|" charts/zklease/values.yaml >"$scratch/chart/values.yaml"
helm package "$scratch/chart" --version "$version" --app-version "$version" --destination "$scratch/release" >/dev/null

mkdir "$scratch/overlay"
cp -R config "$scratch/config"
cat >"$scratch/overlay/kustomization.yaml" <<END
resources: [../config]
images: [{name: zklease, newName: "$image", newTag: "$version"}]
END
kubectl kustomize "$scratch/overlay" >"$scratch/release/install.yaml"

(cd "$scratch/release" && shasum --algorithm 256 -- * >../SHA256SUMS)
rm -f "$out"/zklease_*.tar.gz "$out"/zklease-*.tgz
mv "$scratch"/release/* "$scratch/SHA256SUMS" "$out"
ls "$out"
