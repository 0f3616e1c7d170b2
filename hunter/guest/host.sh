# shellcheck shell=bash disable=SC2154,SC2034
# Taking a run from another computer: installing its version of the hunter, calling that, and handing results
# back. The caller sets $token, which names the hand-over; $version; and $is_supervisor. Under $via:
#
#   envs/DIGEST/       a virtual environment with one set of dependencies
#   versions/DIGEST/   one version of the hunter
#   runs/TOKEN/        a run's config, and the version that began it
#   results/           what waits to be brought home
#   open/TOKEN         on a supervisor, a run that may have more to do

fail() { reply="error ${1//$'\n'/ }"; }

enter() {
  state=$HOME/.local/state/gpu-hunter via=$HOME/.local/state/gpu-hunter/via
  mkdir -p "$via" && chmod 700 "$via" && cd "$via" && mkdir -p envs versions runs results open
}

# BYTES COMMAND... Every byte is read whatever happens, or the rest would be taken for the next call.
feed() {
  head -c "$1" | {
    ("${@:2}")
    code=$?
    cat > /dev/null
    exit "$code"
  }
}

# CONFIG. Answers whether the run has a program to call, or else `missing`.
prepare() {
  local said
  command -v flock > /dev/null || { fail "It has no flock. A host must run Linux, with util-linux installed."; return; }
  # A command that comes over ssh gets no login profile, and that is often where Python and gcloud are added.
  # shellcheck disable=SC2016
  PATH=$PATH:$(timeout 10 bash -lc 'echo; echo "$PATH"' < /dev/null 2> /dev/null | tail -1)
  said=$(enter 2>&1 && record_run "$1" 2>&1) || { fail "$said"; return; }
  enter
  reply=ready
  find_program "$(< "runs/$token/version")" && return
  echo "$version" > "runs/$token/version"
  find_program "$version" || reply=missing
}

record_run() {
  local run=runs/$token
  [[ ! -s $run/version ]] || return 0
  mkdir -p "$run" && printf 'database = "../../../hunter.db"\n%s' "$1" > "$run/config.toml" &&
    sync "$run/config.toml" && echo "$version" > "$run/version" && sync "$run/version" "$run" runs
}

# VERSION. Sets the array $program.
find_program() {
  local own=$via/versions/$1
  if [[ -e $own/installed && -x $own/env/bin/python ]]; then
    program=(env -u PYTHONHOME "PYTHONPATH=$own" "$own/env/bin/python" -m hunter)
  else
    program=(hunter)
    [[ $(hunter --fingerprint < /dev/null 2> /dev/null) == "$1" ]]
  fi
}

# BYTES REQUIREMENT... The hunter itself comes on stdin, as an archive. It is on no package index.
install_version() {
  local said
  reply=ready
  said=$(feed "$1" unpack_version "${@:2}" 2>&1) || fail "$said"
  find_program "$version"
}

unpack_version() {
  local own=$via/versions/$version env
  env=$via/envs/$(echo "$*" | sha256sum | cut -c -16)
  exec 8> "$via/install.lock" && flock 8 || return
  [[ ! -e $own/installed || ! -x $own/env/bin/python ]] || return 0
  rm -rf "$own" && mkdir "$own" && tar -xzf - --no-same-owner -C "$own" || return
  [[ -e $env/installed && -x $env/bin/python ]] || make_env "$env" "$@" < /dev/null || return
  ln -s "$env" "$own/env" || return
  [[ $(PYTHONPATH=$own "$env/bin/python" -m hunter --fingerprint) == "$version" ]] ||
    { echo "The copy of the hunter does not run. Remove $env, and try again."; return 1; }
  sync -f "$own" && touch "$own/installed"
}

# FOLDER REQUIREMENT...
make_env() {
  local python said
  python=$(find_python) ||
    { echo "It has no Python 3.11 or newer. Install one there, as with 'sudo apt install python3.11-venv', and put it on the PATH."; return 1; }
  if $is_supervisor && ! "$python" -c 'import ensurepip' 2> /dev/null; then
    said=$({ apt_get update && apt_get install -y python3-venv; } 2>&1) ||
      { echo "apt could not install python3-venv. With no external IP, the supervisor needs Cloud NAT. apt said: ${said: -300}"; return 1; }
  fi
  said=$("$python" -m venv --clear "$1" 2>&1) ||
    { echo "Its $python cannot make a virtual environment. Install that there, as with 'sudo apt install ${python##*/}-venv'. It said: ${said::300}"; return 1; }
  said=$("$1/bin/python" -m pip install --quiet --disable-pip-version-check --no-input --retries 2 --timeout 20 "${@:2}" 2>&1) ||
    { echo "pip could not install the hunter's dependencies. Give it a network and disk space, or name an index that it can reach with 'pip config set global.index-url URL' there. pip said: ${said: -400}"; return 1; }
  sync -f "$1" && touch "$1/installed"
}

apt_get() { sudo -n DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@"; }

find_python() {
  local python
  for python in $(type -ap python3 python3.{11..19} python); do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null && echo "$python" && return
  done
  return 1
}

# Answers with this computer's public key. Of the names that ssh tries, it takes one that has no passphrase.
own_key() {
  local kind
  make_key rsa google_compute_engine # or each of several gclouds would make it at once
  for kind in ed25519 ecdsa rsa; do
    make_key "$kind" "id_$kind"
    reply=$(ssh-keygen -y -P '' -f "$HOME/.ssh/id_$kind" < /dev/null 2> /dev/null | cut -d ' ' -f -2)
    [[ ! $reply ]] || return 0
  done
  fail "It cannot make an SSH key for its machines. Install OpenSSH's client there, and let it write to ~/.ssh."
}

make_key() (
  umask 077
  [[ -e $HOME/.ssh/$2 ]] || { mkdir -p "$HOME/.ssh" && flock "$via/keys.lock" ssh-keygen -q -t "$1" -N '' -f "$HOME/.ssh/$2"; }
) < /dev/null > /dev/null 2>&1

# BYTES. The packed --workdir goes where the job's own would be.
take_folder() {
  local said archive=$state/hunter.db.jobs/$token.tar.gz
  reply=$archive
  said=$(feed "$1" save "$archive" "$1" 2>&1) || fail "It cannot store the folder. Make room in its home folder. $said"
}

save() {
  (umask 077 && mkdir -p "${1%/*}") && cat > "$1.$$" && (($(stat -c %s "$1.$$") == $2)) &&
    sync "$1.$$" && mv "$1.$$" "$1" && return
  rm -f "$1.$$"
  return 1
}

hosted() { "${program[@]}" hosted --config "$via/runs/$token/config.toml"; }

# BYTES. What is asked comes on stdin, since it may hold secrets. The answers go to stdout.
ask() {
  local said code
  { said=$(feed "$1" "${2:-hosted}" 2>&1 >&3); } 3>&1
  code=$?
  said=${said##*$'\n'}
  if ((code == 0)); then
    reply=ok
  elif ((code > 128)); then
    reply="again Its hunter was killed."
  elif [[ $said == *"written by a newer hunter"* && $(< "runs/$token/version") != "$version" ]]; then
    echo "$version" > "runs/$token/version"
    reply="again $said"
  else
    fail "${said#Error: }"
  fi
}

# BYTES. As `ask`, for what may give a supervisor something to do.
ask_for_work() { if $is_supervisor; then ask "$1" hosted_as_open; else ask "$1"; fi; }

# The keeper starts first, so that no run is ever without one. It waits for the run's lock.
hosted_as_open() {
  { declare -p HOME PATH && declare -f enter find_program hosted count_locks tend keep && echo 'enter && keep'; } > "keeper.$$" &&
    exec 8> "runs/$token/lock" && flock 8 && mv "keeper.$$" keeper && : > "open/$token" && sync keeper open || return
  setsid bash "$via/keeper" gpu-hunter-job < /dev/null > /dev/null 2>&1 3>&- 8>&- &
  hosted
}

# A supervisor runs this from each boot and each hand-over until no run is open. Its watcher takes it for work.
keep() {
  local turn locks before flag
  exec 9> keeper.lock && flock -w 10 9 || return
  for ((turn = 0; ; turn++)); do
    locks=$(count_locks)
    if [[ $locks != "$before" ]] || ((turn % 12 == 0)); then
      for flag in open/*; do [[ ! -e $flag ]] || (tend "${flag#open/}"); done
    fi
    before=$locks
    compgen -G 'open/*' > /dev/null || return 0
    sleep 5
  done
}

# Each living driver holds some, so the count changes when one ends.
count_locks() {
  local lock count=0
  for lock in "$state"/hunter.db.locks/*; do
    if [[ -e $lock ]] && ! flock -sn 7 7< "$lock"; then count=$((count + 1)); fi
  done
  echo "$count"
}

# TOKEN. In doubt the run stays open. Exit code 2 is a config that never started anything.
tend() {
  local said
  token=$1
  exec 8> "runs/$token/lock" && flock 8 && find_program "$(< "runs/$token/version")" || return
  said=$(printf '{"Errand": {"verb": "tend", "token": "%s"}}' "$token" | hosted)
  if (($? == 2)) || [[ $said == *'"is_over": true'* ]]; then rm "open/$token"; fi
}

# FOLDER. Of one item. Answers with the size of its results in bytes, or with `gone`.
measure() {
  reply=gone
  touch "$via/runs/$token/measured"
  [[ ! -d $1 ]] || reply=$(find "$1" -type f -printf '%s\n' | awk '{ sum += $1 } END { printf "%.0f", sum }')
}

send_log() {
  reply=gone
  [[ -e $1/log ]] || return 0
  reply=ok
  cat "$1/log" || fail "It cannot read $1/log."
}

# FOLDER. A folder that has something in it is not a result itself, and is made as its files arrive.
send_results() {
  local said
  reply=ok
  { said=$({
    set -o pipefail
    cd "$1" && find . -mindepth 1 ! -path ./log ! -name .hunter-partial \( ! -type d -o -empty \) -print0 |
      tar -cf - --format=gnu --hard-dereference --no-recursion --no-unquote --null -T -
  } 2>&1 >&3); } 3>&1 || fail "${said::500}"
}

# FOLDER. What has changed since it was measured has not been sent, and stays.
release() {
  local said
  reply=ok
  [[ $1 -ef $via/results/${1#*/via/results/} ]] || return 0
  said=$({
    find "$1" ! -type d ! -cnewer "$via/runs/$token/measured" -delete && find "$1" -type d -empty -delete
  } 2>&1) || fail "$said"
}
