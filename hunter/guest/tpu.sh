# shellcheck shell=bash disable=SC2154,SC2034
# The watcher on a Cloud TPU host. The mark is in the labels of the node at $url, and only the API ends the bill.
# Your own startup script runs after it.

read_every_s=60

# METHOD [SUFFIX [BODY]]. Sets $reply.
call() {
  local token status body=()
  token=$(item service-accounts/default/token) || return
  [[ $token =~ \"access_token\":\ *\"([^\"]+)\" ]] || { unable=denied; return 1; }
  [ -z "$3" ] || body=(-H 'Content-Type: application/json' --data "$3")
  reply=$(curl --silent --max-time 15 -X "$1" -H @- "${body[@]}" -w '\n%{http_code}' "$url$2" \
    <<<"Authorization: Bearer ${BASH_REMATCH[1]}") || return
  status=${reply##*$'\n'}
  if [ "$status" = 403 ]; then unable=denied denied_call=$1$2; fi
  [ "$status" = 200 ] || return
  if [ "${denied_call:-GET}" = "$1$2" ]; then unable=""; fi
}

# Prints the digits at the start of a label's or a metadata item's value.
number() { if [[ $reply =~ \"$1\":\ *\"([0-9]{1,20}) ]]; then echo "${BASH_REMATCH[1]}"; fi; }

read_mark() {
  id=node
  call GET && [[ $reply =~ \"managed-by\":\ *\"gpu-hunter\" ]] || return
  # A host boots long before its node is ready, and only a node that is ready gets a mark.
  if ! [[ $reply =~ \"state\":\ *\"READY\" ]]; then sure_since=$now quiet_since=$now; return 1; fi
  marked=false keep=$(number hunter-keep) lease=$(number hunter-lease)
  if [[ $reply =~ \"hunter-mark\": ]]; then marked=true; fi
  if $claimed && ! $marked; then publish claimed yes; fi
  return 0
}

# Each host of a pod sees only its own use. The first decides, once it has heard that no other was claimed.
delete_unless_claimed() {
  local worker hosts
  worker=$(item attributes/agent-worker-number) && hosts=$(item attributes/worker-network-endpoints) || return
  [ "${worker:-0}" = 0 ] || return
  if [[ $hosts == *,* ]]; then
    call POST :getGuestAttributes '{"queryPath":"gpu-hunter/"}' || return
    if [[ $reply =~ \"key\":\ *\"claimed\" ]]; then claim; return 1; fi
  fi
  call DELETE
}

switch_off() { if [ "$1" = unclaimed ]; then delete_unless_claimed; else call POST :stop '{}'; fi; }

publish off "why=none" # the API does not say when a node was started, so no earlier record may stay
start_watching
run_own_script
