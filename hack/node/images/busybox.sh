# shellcheck shell=bash disable=SC2154 # images.sh sources this.
add_shell
pack docker.io/library/busybox:1.37 --cmd sh
