# shellcheck shell=bash disable=SC2154,SC2034
# The watcher in a Vast.ai container. The mark is in the instance's label. Vast.ai gives the container a key of
# its own, which can read and stop this one instance.

read_every_s=60 # the rate limits count by address too, which a host's tenants share
is_container=true
url+=/${CONTAINER_ID}/

python_client='
import os, sys, urllib.error, urllib.request
method, url, body = sys.argv[1:]
headers = {"Authorization": "Bearer " + os.environ["CONTAINER_API_KEY"], "Content-Type": "application/json"}
try:
    reply = urllib.request.urlopen(urllib.request.Request(url, body.encode() or None, headers, method=method), timeout=8)
except urllib.error.HTTPError as refusal:
    reply = refusal
print(reply.read().decode())'

# METHOD URL BODY. Prints the reply, with whichever client the image has. The key stays out of argument lists.
send() {
  local json='Content-Type: application/json' key="Authorization: Bearer $CONTAINER_API_KEY"
  if command -v curl >/dev/null; then
    curl --silent --max-time 8 -X "$1" -H @- -H "$json" ${3:+--data "$3"} "$2" <<<"$key"
  else
    python3 -c "$python_client" "$@"
  fi
}

# METHOD QUERY BODY PATTERN. Sets $reply, and succeeds if that matches.
call() {
  command -v curl python3 >/dev/null || { unable=client; return 1; }
  [[ $CONTAINER_API_KEY && $CONTAINER_ID ]] || { unable=key; return 1; }
  reply=$(send "$1" "$url$2" "$3")
  if [[ $reply == *'too frequent'* ]]; then sleep 3 && reply=$(send "$1" "$url$2" "$3"); fi
  if [[ $reply =~ $4 ]]; then
    if [ "${denied_call:-GET}" = "$1" ]; then unable=""; fi
    return 0
  fi
  if [[ $reply =~ auth_error|Invalid\ user\ key ]]; then unable=key denied_call=$1; fi
  return 1
}

read_mark() {
  local label pattern='"label": *"([^"]*)"'
  id=$CONTAINER_ID
  call GET '?owner=me' '' "$pattern" && [[ $reply =~ $pattern ]] || return
  label=" ${BASH_REMATCH[1]%%|*} " marked=false keep=0
  [[ $label == *' managed-by=gpu-hunter '* ]] || return # somebody has taken it over by renaming it
  if [[ $label == *" hunter-mark=$id-"* ]]; then marked=true; fi
  if [[ $label =~ \ hunter-keep=([0-9]{1,12})\  ]]; then keep=${BASH_REMATCH[1]}; fi
}

# A write to the label could undo a person's, so this goes to a file.
publish() { echo "$2" >"$memory/$1"; }

switch_off() { call PUT '' '{"state":"stopped"}' '"success": *true'; }

start_watching
