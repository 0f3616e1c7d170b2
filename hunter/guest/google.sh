# shellcheck shell=bash disable=SC2154,SC2034
# What the watcher needs on any of Google's machines, which have a metadata server.

metadata="http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1"
is_container=false

ask() { curl --silent --fail --noproxy '*' --max-time 10 -H 'Metadata-Flavor: Google' "$@"; }

# Prints a metadata item, or nothing if there is none. Fails if that cannot be told.
item() {
  local reply
  reply=$(curl --silent --noproxy '*' --max-time 5 -H 'Metadata-Flavor: Google' -w '\n%{http_code}' "$metadata/instance/$1")
  case ${reply##*$'\n'} in
    200) printf %s "${reply%$'\n'*}" ;;
    404) ;;
    *) return 1 ;;
  esac
}

publish() { ask -X PUT "$metadata/instance/guest-attributes/gpu-hunter/$1" --data "$2"; }

# A machine's startup script hides the project's, so run that one where the machine has none of its own.
run_own_script() {
  script=$(mktemp)
  trap 'rm -f "$script"' EXIT
  if ask --retry 5 -o "$script" "$metadata/instance/attributes/hunter-startup-script" ||
    ask --retry 5 -o "$script" "$metadata/project/attributes/startup-script"; then
    chmod +x "$script"
    "$script"
  fi
}
