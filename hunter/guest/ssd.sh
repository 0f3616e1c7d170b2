# shellcheck shell=bash

# Prints one file on a local SSD that passes these tests of `find`, if there is one.
local_ssd_file() {
  local point
  lsblk -nro MOUNTPOINT /dev/disk/by-id/google-local-* | while read -r point; do
    [[ ! $point ]] || find "$(printf %b "$point")" -xdev -name lost+found -prune -o \( ! -type d -o ! -readable \) "$@" -print -quit
  done
} 2> /dev/null
