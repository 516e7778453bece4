# shellcheck shell=bash disable=SC2154 # images.sh sources this.
# A pod's first process. As pid 1 of a shared process namespace, the shell also reaps orphans.
add_shell
pack "$PAUSE_IMAGE" --entrypoint '["sh", "-c", "trap exit TERM INT; while :; do sleep 1d & wait; done"]'
