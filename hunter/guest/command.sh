# shellcheck shell=bash disable=SC2154,SC2034
# Hands the command that comes with this machine's mark to runner.sh, once and never again, and publishes how
# it stands. A machine that is not handed over gets no mark, and so runs nothing.

metadata="http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1/instance"
tick_s=${HUNTER_SAMPLE_S:-2}
driver_wait_s=${HUNTER_DRIVER_WAIT_S:-900}
startup_wait_s=3600
publish_every_s=20 # Google takes ten writes a minute, and the watcher needs some

ask() { curl --silent --fail --noproxy '*' --max-time 10 -H 'Metadata-Flavor: Google' "$@"; }

read_command() {
  id=$(ask "$metadata/id") && mark=" $(ask "$metadata/attributes/hunter-mark") " &&
    [[ $mark == *" id=$id "* ]] && text=$(ask "$metadata/attributes/hunter-command") &&
    name=$(ask "$metadata/name")
}

# Prints `waiting`, `running`, `interrupted`, `cancelled` or an exit code.
state() {
  local pid
  inspect "$here/1"
  case $reply in
    absent) echo waiting ;;
    running) echo running ;;
    exited*) echo "${reply#* }" ;;
    *) if [[ -e $here/cancelled ]]; then echo cancelled; else echo interrupted; fi ;;
  esac
}

publish() {
  local news
  news="$1 $(tail -c 4000 "$here/1/log" | base64 -w 0)"
  [[ $news == "$published" ]] || ask -X PUT "$metadata/guest-attributes/gpu-hunter/command" --data "$id $news" || return
  published=$news
}

# $$ is the startup script, which goes on to the machine's own.
has_booted() {
  ((SECONDS >= startup_wait_s)) || ! kill -0 $$ || return
  ((SECONDS >= driver_wait_s)) || { driver && [[ $reply == yes ]]; }
}

start_command() {
  local index=0
  if [[ $mark =~ \ index=([0-9]+)\  ]]; then index=${BASH_REMATCH[1]}; fi
  passed=("HUNTER_NAME=$name" "HUNTER_INDEX=$index" "HUNTER_ITEM=$((index + 1))")
  start 1 "" bash -c "$text" 9>&-
}

supervise() {
  local id mark text name published now said due=0 turn self=$BASHPID
  until read_command; do sleep "$tick_s"; done
  export HOME=${HOME:-/root} USER=root
  here=/var/lib/gpu-hunter/$id.command work=$HOME setup=
  mkdir -p "$here" && chmod 700 "$here" && exec 9> "$here/lock" && flock --nonblock 9 || return
  this_boot
  # The watcher takes a process of this name for work, and waiting to start is work too.
  bash -c 'while kill -0 "$1"; do sleep 1; done' gpu-hunter-job "$self" 9>&- &
  while now=$(state) && [[ $now == waiting || $now == running ]]; do
    if [[ " $(ask "$metadata/attributes/hunter-mark") " == *" cancel=1 "* ]]; then
      : > "$here/cancelled"
      stop 1
    elif [[ $now == waiting ]] && has_booted; then
      start_command
    elif [[ $now != "$said" ]] || ((SECONDS >= due)); then
      said=$now due=$((SECONDS + publish_every_s))
      publish "$now"
    fi
    sleep "$tick_s"
  done
  for ((turn = 0; turn < 30; turn++)); do
    publish "$now" && return
    sleep "$publish_every_s"
  done
}

supervise < /dev/null > /dev/null 2>&1 &
