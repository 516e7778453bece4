#!/usr/bin/env bash
# Builds the test node's images into .local/images/*.tar, with no registry: zklease's from its
# Dockerfile, and for each public image that is needed a stand-in, made of this machine's programs.
#
#   images.sh [NAME...]   each NAME is a file in images/; by default all
#
# A stand-in's script fills $rootfs and calls pack.
set -euo pipefail
# shellcheck source=hack/node/common.sh
. "$(dirname "$0")/common.sh"

# A store of our own keeps the stand-ins out of the user's, where they would pass for the real images.
buildah() { command buildah --root "$scratch/store" --runroot "$scratch/run" --storage-driver vfs "$@"; }

# add_shell: BusyBox and its commands, and a /tmp.
add_shell() {
  install -D /bin/busybox "$rootfs/bin/busybox"
  install -d -m 1777 "$rootfs/tmp"
  busybox --list | grep -vx busybox | xargs -I {} ln -s busybox "$rootfs/bin/{}"
}

# add_libraries FILE...: the shared libraries that these programs load.
add_libraries() {
  { ldd "$@" 2>/dev/null || true; } | grep -oP '\s\K/(usr/)?lib\S+' | sort -u | xargs -r cp --dereference --parents -t "$rootfs"
}

# commit IMAGE [OPTION...]: makes $rootfs an image in the store. The options are buildah config's.
commit() {
  local container
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$rootfs" / >/dev/null
  buildah config --env PATH=/usr/local/bin:/usr/bin:/bin "${@:2}" "$container"
  buildah commit --quiet --rm "$container" "$1" >/dev/null
}

# archive IMAGE: writes it out for the node.
archive() {
  rm -f "$archives/$name.tar"
  buildah push --quiet "$1" "docker-archive:$archives/$name.tar:$1"
}

# pack IMAGE [OPTION...]
pack() {
  commit "$@"
  archive "$1"
}

names=("$@")
(($#)) || mapfile -t names < <(basename --suffix .sh "$here"/images/*.sh)
mkdir -p "$archives"
scratch=$(mktemp -d "$archives/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
for name in "${names[@]}"; do
  rootfs=$scratch/$name
  mkdir -m 755 "$rootfs"
  # shellcheck source=/dev/null
  . "$here/images/$name.sh"
done
