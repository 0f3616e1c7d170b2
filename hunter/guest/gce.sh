# shellcheck shell=bash disable=SC2154,SC2034
# The watcher on Compute Engine, where the mark is in the metadata. Your own startup script runs after it.

read_every_s=0
run_for_s=0 # Google enforces that

# Prints a number from a line of name=value words, if the line names this very machine.
field() {
  if [[ " $1 " == *" id=$id "* && " $1 " =~ \ $2=([0-9]{1,20})\  ]]; then echo "${BASH_REMATCH[1]}"; fi
}

read_mark() {
  local mark leased
  [ -n "$id" ] || id=$(item id) || return
  [[ $id =~ ^[0-9]+$ ]] && mark=$(item attributes/hunter-mark) || return
  if [ -n "$(field "$mark" id)" ]; then
    marked=true idle_stop_s=$(field "$mark" idle) keep=$(field "$mark" keep)
    return 0
  fi
  marked=false
  unclaimed_s=$(item attributes/hunter-unclaimed-after) && leased=$(item attributes/hunter-lease) || return
  lease=$(field "$leased" until)
  [[ $unclaimed_s =~ ^[1-9][0-9]{0,11}$ ]] || unclaimed_s=0
}

switch_off() { poweroff; }

# The command hunter-index. Only a machine that was kept has an index, so on a duplicate it never returns.
index() {
  local id mark
  until id=$(item id) && mark=$(item attributes/hunter-mark) && field "$mark" index | grep .; do sleep "$sample_s"; done
}

if mkdir -p "$memory/bin" 2>/dev/null; then
  { echo '#!/bin/bash' && declare -p metadata sample_s && declare -f item field index && echo index; } >"$memory/bin/hunter-index"
  chmod +x "$memory/bin/hunter-index"
  export PATH=$PATH:$memory/bin
fi

start_watching
run_own_script
