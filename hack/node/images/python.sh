# shellcheck shell=bash disable=SC2154 # images.sh sources this.
# Debian's Python and its standard library, for examples/python-orders.
add_shell
library=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
install -D /usr/bin/python3 "$rootfs/usr/bin/python3"
tar -cf - -C / --exclude 'config-*' --exclude test "${library#/}" | tar -xf - -C "$rootfs"
add_libraries /usr/bin/python3 "$library"/lib-dynload/*.so
pack "docker.io/library/$(grep -oP 'image: \Kpython:.*' "$root/examples/python-orders/orders.yaml")" --cmd python3
