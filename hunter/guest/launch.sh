# shellcheck shell=bash disable=SC2154,SC1090,SC1091,SC2317
# Becomes a try's command, in a login's environment. For the set-up, it runs that text and saves what it
# changed in the environment. The user's own text runs in this shell, so each name here starts with _hunter_.
#
# The runner sets _hunter_try, _hunter_work, _hunter_here, _hunter_setup and the array _hunter_words.

read -ra _hunter_stat < /proc/$$/stat
: > "$_hunter_try/session.$$.${_hunter_stat[21]}"
[[ ! -L $_hunter_try/cgroup ]] || { echo $$ > "$_hunter_try/cgroup/cgroup.procs"; } 2> /dev/null

# A profile that ends in `exec zsh`, or in `exit`, must not take the command's place.
_hunter_hold_on() {
  _hunter_held=$1
  exec() { [[ $BASHPID == "$_hunter_held" ]] || builtin exec "$@"; }
  exit() { [[ $BASHPID == "$_hunter_held" ]] || builtin exit "$@"; }
}

_hunter_hold_on $$
{
  [[ ! -r /etc/profile ]] || source /etc/profile
  for _hunter_file in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [[ -r $_hunter_file ]]; then
      source "$_hunter_file"
      break
    fi
  done
} > /dev/null 2>&1
set +eu
unset -f exec exit

# On Vast.ai a login lacks its container's variables, such as the PATH to the image's Python.
if [[ -r ~/.gpu-hunter-container ]]; then
  while IFS= read -rd '' _hunter_entry; do
    case $_hunter_entry in
      PATH=*) PATH=${_hunter_entry#PATH=}:$PATH ;;
      *) [[ -v ${_hunter_entry%%=*} ]] || export "${_hunter_entry?}" ;;
    esac
  done < ~/.gpu-hunter-container 2> /dev/null
  [[ ! -r /venv/main/bin/activate ]] || source /venv/main/bin/activate # in Vast.ai's own images
fi

# Ubuntu has only python3. This comes last on the PATH, so that any real `python` wins.
if ! command -v python > /dev/null && command -v python3 > /dev/null; then
  mkdir -p "$_hunter_here/bin" &&
    printf '#!/bin/sh\nexec python3 "$@"\n' >| "$_hunter_here/bin/python" &&
    chmod +x "$_hunter_here/bin/python" &&
    PATH=$PATH:$_hunter_here/bin
fi

builtin cd "$_hunter_work" || exit
export PYTHONUNBUFFERED=${PYTHONUNBUFFERED-1}
declare -A _hunter_passed=()
for _hunter_name in "${!HUNTER_PASS_@}"; do
  _hunter_passed[${_hunter_name#HUNTER_PASS_}]=${!_hunter_name}
  export "${_hunter_name#HUNTER_PASS_}=${!_hunter_name}"
  unset "$_hunter_name"
done

if [[ $_hunter_try != "$_hunter_setup" ]]; then
  [[ ! $_hunter_setup || ! -e $_hunter_setup/environment ]] || source "$_hunter_setup/environment"
  : > "$_hunter_try/began" || exit
  exec -- "${_hunter_words[@]}"
fi

# Prints a value as shell text. Each --env value in it becomes a reference, so that no secret is saved.
# A short one is not looked for in a path, where `SEED=1` would be found by chance.
_hunter_quote() {
  local quote="'\\''" name secret text
  text=${1//\'/"$quote"}
  for name in "${!_hunter_passed[@]}"; do
    secret=${_hunter_passed[$name]}
    if [[ $name != HUNTER_* && $secret ]] && [[ ${#secret} -ge 6 || $secret == "$1" || $1 != /* ]]; then
      secret=${secret//\'/"$quote"}
      text=${text//"$secret"/"'\"\${_hunter_passed[$name]}\"'"}
    fi
  done
  printf "'%s'" "$text"
}

_hunter_print_changes() {
  local _hunter_name
  for _hunter_name in $(compgen -e -X '@(_|_hunter_*|PWD|OLDPWD|SHLVL)'); do
    if [[ ${_hunter_before[$_hunter_name]} != "=${!_hunter_name}" ]]; then
      printf 'export %s=%s\n' "$_hunter_name" "$(_hunter_quote "${!_hunter_name}")" || return
    fi
  done
  for _hunter_name in "${!_hunter_before[@]}"; do
    [[ -v $_hunter_name ]] || echo "unset $_hunter_name" || return
  done
}

# Most .bashrc files return early in a script, so the lines that the set-up added are run by themselves.
_hunter_save() (
  set +eux
  _hunter_hold_on "$BASHPID"
  for _hunter_file in .profile .bashrc; do
    source <(command -p diff -N --{old,unchanged}-line-format= "$_hunter_here/first$_hunter_file" ~/"$_hunter_file")
  done < /dev/null > /dev/null 2>&1
  IFS=$'\n'
  shopt -s extglob
  _hunter_print_changes >| "$_hunter_try/environment"
)

for _hunter_file in .profile .bashrc; do
  [[ -e $_hunter_here/first$_hunter_file ]] || (umask 077 && cat ~/"$_hunter_file" > "$_hunter_here/first$_hunter_file") 2> /dev/null
done
declare -A _hunter_before=()
for _hunter_name in $(compgen -e); do _hunter_before[$_hunter_name]="=${!_hunter_name}"; done
# The set-up may end early, and the EXIT trap is its own to use.
trap '[[ $BASH_COMMAND != exit* && $BASH_COMMAND != exec* ]] || _hunter_save' DEBUG
: > "$_hunter_try/began" || exit
eval "${_hunter_words[0]}"
_hunter_code=$?
trap - DEBUG
_hunter_save || exit 1
exit "$_hunter_code"
