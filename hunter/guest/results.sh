# shellcheck shell=bash disable=SC2154,SC2034
# Choosing and packing a try's results: what the array $paths matches or, if $fetches_changes is true, all
# that its item wrote. Nothing here writes to the disk, which may be full.
#
# A record is `KIND PATH` and a NUL. The kinds are:
#
#   match, missing   what a path to fetch matched, or that path if it matched nothing
#   file             a file or a folder, read through any link
#   link             a link that stays one, as it leads to another result
#   unreadable       what cannot be sent
#   nowhere, shared, loop   a link that is left out, by where it leads
#   wrote            something that the item wrote, if a path is missing

# TRY. Goes to its results. Fails if the folder is another item's and nothing was set aside.
enter_results() {
  local last
  cd "$here/aside-$1" && return
  [[ ! -e $here/last ]] || read -r last _ < "$here/last"
  [[ ! $last || $last == "${1%.*}" ]] && cd "$work" || return
} 2> /dev/null

written_here() { if [[ $PWD == "$work" ]]; then written "$1"; else find . -mindepth 1 -print0; fi; }

# TRY. Prints the records of its results.
list_results() (
  declare -A fetched=()
  if ! enter_results "$1"; then
    printf 'missing %s\0' "${paths[@]:-.}"
  elif $fetches_changes; then
    list_changes "$1"
  else
    list_matches "$1"
  fi
) 2> /dev/null

list_changes() {
  local changes path
  mapfile -d '' changes < <(written_here "$1")
  for path in "${changes[@]}"; do fetched[$path]=1; done
  for path in "${changes[@]}"; do
    if [[ -L $path ]]; then
      list_link "$path" 0
    elif [[ -r $path ]]; then
      printf 'file %s\0' "$path"
    else
      printf 'unreadable %s\0' "$path"
    fi
  done
}

list_matches() {
  local path match matches is_short=false
  for path in "${paths[@]}"; do
    mapfile -d '' matches < <(expand "./$path")
    ((${#matches[@]})) || { printf 'missing %s\0' "$path" && is_short=true; }
    for match in "${matches[@]}"; do fetched[$match]=1; done
  done
  for path in "${!fetched[@]}"; do
    printf 'match %s\0' "$path"
    list_tree "$path" 0
  done
  ! $is_short || written_here "$1" | head -zn 50 | sed -z 's/^/wrote /'
}

# PATH DEPTH, where DEPTH counts the links that were followed to get here.
list_tree() {
  local link
  find -H "$1" \( -type f -o -type d \) \( -readable \( -type f -o -executable \) -printf 'file %p\0' -o -printf 'unreadable %p\0' \)
  while IFS= read -rd '' link; do list_link "$link" "$2"; done < <(find -H "$1" -mindepth 1 -type l -print0)
}

list_link() {
  if [[ ! -e $1 ]]; then
    printf 'nowhere %s\0' "$1"
  elif leads_to_a_result "$1"; then
    printf 'link %s\0' "$1"
  elif is_shared "$1" || is_in_a_read_only_mount "$1"; then
    printf 'shared %s\0' "$1"
  elif (($2 >= 8)) || [[ $(realpath -- "${1%/*}")/ == "$(realpath -- "$1" | sed 's|/$||')"/* ]]; then
    printf 'loop %s\0' "$1"
  else
    list_tree "$1" $(($2 + 1))
  fi
}

# Only a relative link, with every `..` at its start, means the same in the output folder.
leads_to_a_result() {
  local target place
  target=$(readlink -- "$1")
  [[ $target != /* && ! /$target/ =~ /[^/]*[^/.][^/]*/(\./)*\.\./ ]] || return
  place=./$(realpath -ms --relative-to=. -- "${1%/*}/$target")
  [[ $place -ef $1 ]] || return
  until [[ ${fetched[$place]} ]]; do
    [[ $place == ./*/* ]] || return
    place=${place%/*}
  done
}

# A command cannot have written there, so it is a data set.
is_in_a_read_only_mount() { [[ ,$(findmnt -nfo OPTIONS -T "$(realpath -- "$1")"), == *,ro,* ]]; }

# KIND. Prints the paths of the records of that kind.
only() { grep -az "^$1 " | cut -zd ' ' -f 2-; }

# TRY. Prints the records that are not mere members, and answers with the size of the files in bytes.
describe() {
  list_results "$1" | grep -azEv '^(file|link) '
  reply=$(
    enter_results "$1"
    list_results "$1" | only file | xargs -0r stat -L -c '%s %F' -- |
      awk '$2 != "directory" { sum += $1 } END { printf "%.0f", sum }'
  )
}

# TRY. Prints two tar archives: the files, and then the links.
pack() {
  local said
  reply=ok
  { said=$(pack_only "$1" file --dereference 2>&1 >&3 && pack_only "$1" link 2>&1 >&3); } 3>&1 || fail "${said::500}"
}

# TRY KIND OPTION... tar's exit code 1 means that a file changed while it was read.
pack_only() {
  enter_results "$1" || return 0
  list_results "$1" | only "$2" | tar -cf - --format=gnu --hard-dereference --no-recursion --no-unquote "${@:3}" --null -T -
  (($? <= 1))
}
