# shellcheck shell=bash disable=SC2154,SC2034
# The folder that a job's commands run in: giving each item of a list a fresh one.
# Its path never changes, since a virtual environment holds that. So between items it is put back in place.
#
# The caller sets the array $paths, which are fetched; the array $unsafe, the tries whose results are still
# needed; $version, which changes with the folder that was sent and with the set-up; and $is_borrowed, if the
# machine was not rented for this job. Under $here:
#
#   last        the item that has the folder, and its latest try
#   since       made when that item got the folder
#   base/       the folder as the set-up left it: a manifest, and a copy of the files
#   aside-TRY/  what an item wrote, if the next one began before that was fetched

# An item that runs again finds the folder as it left it.
take_over_folder() {
  local last
  [[ ! -e $here/last ]] || read -r last _ < "$here/last"
  if [[ $last != "$owner" ]]; then
    vacate && keep_base && touch "$here/since" || return
  fi
  write_whole "$here/last" print_owner && sync "$here/last" "$here"
}

print_owner() { echo "$owner $try"; }

vacate() {
  local last_try
  [[ -e $here/last ]] || return 0
  read -r _ last_try < "$here/last"
  end_processes "$last_try" || { echo "The item before has processes that cannot be ended." >&2; return 1; }
  if [[ " ${unsafe[*]} " == *" ${last_try##*/} "* ]]; then set_aside "${last_try##*/}" || return; fi
  if [[ -e $here/before/places ]]; then put_back_format_2; else put_back; fi || return
  rm "$here/last"
}

keep_base() {
  local base=$here/base
  [[ -e $base/version && $(< "$base/paths") == "${paths[*]}" ]] && return
  remove_tree "$base" && mkdir -p "$base/files" || return
  list_places > "$base/places" && survey > "$base/manifest" || return
  if ! is_whole_home && ! names < "$base/manifest" | copy_files / "$base/files"; then
    echo "Each item gets a fresh copy of its folder, and that could not be made. Raise --disk, or keep data outside the folder." >&2
    return 1
  fi
  echo "${paths[*]}" > "$base/paths" && sync -f "$base" && echo "$version" > "$base/version"
}

# With no folder and no paths, it is the home folder's new files that are fetched and then removed.
is_whole_home() { [[ $work != "$here/work" && ${#paths[@]} == 0 ]]; }

# Prints what is put back: the folder, and where the fetched paths really are, behind any links.
# This is settled before the first item, so that a link which an item makes never leads to a delete.
list_places() {
  local path place
  if [[ $work == "$here/work" ]] || is_whole_home; then printf '%s\0' "$work"; fi
  for path in "${paths[@]}"; do
    while IFS= read -rd '' place; do
      if [[ $here/ == "${place%/}"/* ]] || is_shared "$place"; then
        echo "gpu-hunter: $path is shared, so it is not put back as it was between items." >&2
      else
        printf '%s\0' "$place"
      fi
    done < <(resolve "$path")
  done
}

# PATTERN. Prints it as a full path, and again for each link that a first part of it matches.
resolve() {
  local first=$work rest=$1/ match
  realpath -mz -- "$work/$1"
  while [[ $rest ]]; do
    first+=/${rest%%/*} rest=${rest#*/}
    [[ $first == *[*?[]* ]] || continue
    while IFS= read -rd '' match; do
      [[ ! -L $match ]] || realpath -mz -- "$match/$rest"
    done < <(expand "$first")
  done
}

is_shared() {
  local place=$1
  until [[ -e $place/ || -e $place ]]; do place=${place%/*}; done
  [[ $(stat -f -c %T -- "${place:-/}") =~ ^(nfs|fuse|smb|cifs|lustre|ceph|gpfs|v9fs) ]] &&
    [[ $(stat -L -c %d -- "${place:-/}") != "$(stat -L -c %d "$here")" ]]
}

# PATTERN. Prints what it matches. A path that exists as written wins.
expand() (
  IFS=
  shopt -s nullglob globstar
  if [[ -e $1 ]]; then
    printf '%s\0' "$1"
    return
  fi
  for match in $1; do
    if [[ -e $match ]] && ! is_our_own "$match"; then printf '%s\0' "$match"; fi
  done
)

# A pattern in the home folder must not reach the copies that are kept under $here.
is_our_own() { [[ $work != "$here/work" && ($1/ == ./gpu-hunter/* || $1/ == "${here%/*}"/*) ]]; }

# ROOT ARGUMENT... Runs `find`, keeping out of mounts, our own folder and the home folder's hidden files.
search() {
  local root=$1 point skipped=(-path "${here%/*}")
  [[ $root != "${here%/*/*}" ]] || skipped+=(-o -path "$root/.*")
  while IFS= read -rd '' point; do
    [[ $point != "$root"/* ]] || skipped+=(-o -path "$point")
  done < <(mount_points)
  find "$root" \( "${skipped[@]}" \) -prune -o \( "${@:2}" \)
}

files_newer_than() { search "$work" \( -type f -o -type l \) -newer "$1" -print0; } 2> /dev/null

# Prints `STAMP PATH` for all that is in the places, sorted. The stamp changes when the file does.
survey() {
  local place root stamp=%y:%m:%s:%T@ folder_stamp=%y:%m
  ! is_whole_home || stamp=%y folder_stamp=%y
  while IFS= read -rd '' place; do
    while IFS= read -rd '' root; do
      [[ $root == "$place" || $(realpath -- "${root%/*}/") == "${root%/*}" ]] || continue
      search "$root" -type d -printf "$folder_stamp %p\0" -o \( -type f -o -type l \) -printf "$stamp %p\0"
    done < <(expand "$place")
  done < "$here/base/places" | LC_ALL=C sort -zu
}

names() { cut -zd ' ' -f 2- | LC_ALL=C sort -z; }
new_since_base() { LC_ALL=C comm -z13 "$here/base/manifest" -; }
lost_since_base() { LC_ALL=C comm -z23 "$here/base/manifest" -; }

# FROM TO OPTION... Copies the paths that come on stdin, and not what is inside folders.
copy_files() (
  set -o pipefail
  sed -z 's|^/|./|' |
    tar -C "$1" --format=posix --sparse --no-recursion --no-unquote "${@:3}" --null -T - -cf - |
    tar -C "$2" -xpf -
)

remove_tree() { [[ ! -e $1 ]] || { chmod -R u+rwX "$1" && rm -rf "$1"; }; }

put_back() {
  local now
  if is_whole_home && $is_borrowed; then # a new file there may be anybody's
    rm "$here/base/version"
    return
  fi
  mapfile -d '' now < <(survey 2> /dev/null)
  printf '%s\0' "${now[@]}" | new_since_base | grep -z '^d' | names | xargs -0r chmod -Rf u+rwX --
  mapfile -d '' now < <(survey)
  # A container that an item ran may have left files that belong to root.
  printf '%s\0' "${now[@]}" | new_since_base | grep -z '^[fl]' | names |
    xargs -0r sh -c 'rm -f -- "$@" || sudo -n rm -f -- "$@"' - || return
  printf '%s\0' "${now[@]}" | new_since_base | grep -z '^d' | names | tac -s '' | xargs -0r rmdir -- 2> /dev/null
  is_whole_home || printf '%s\0' "${now[@]}" | lost_since_base | names | copy_files "$here/base/files" /
}

# A list that began under journal format 2 has a copy of the fetched paths alone.
put_back_format_2() {
  local places at
  mapfile -d '' places < "$here/before/places"
  for at in "${!places[@]}"; do
    remove_tree "${places[at]}" || return
    [[ ! -e $here/before/$at && ! -L $here/before/$at ]] || cp -aT -- "$here/before/$at" "${places[at]}" || return
  done
  remove_tree "$here/before"
}

# Prints the mounts inside the folder, and its links to folders elsewhere, as a set-up makes for local SSD.
ways_out() {
  local path place
  while IFS= read -rd '' path; do
    place=$(realpath -- "$path")/
    [[ $place == "$work"/* || $here/ == "$place"* || $place == // ]] || printf '%s\0' "$path"
  done < <(search "$work" -type l -xtype d -print0)
  while IFS= read -rd '' path; do
    [[ $path != "$work"/[!.]* ]] || printf '%s\0' "$path"
  done < <(mount_points)
}

# TRY. Prints what its item made or changed in the folder, as ./PATH.
written() {
  local since=$here/since path
  [[ -e $since ]] || since=$here/$1/pid
  {
    [[ ! -e $here/base/version ]] || survey | new_since_base | names
    files_newer_than "$since"
    while IFS= read -rd '' path; do
      is_shared "$path" || find -H "$path" -xdev \( -type f -o -type l \) -newer "$since" -print0
    done < <(ways_out)
  } | while IFS= read -rd '' path; do
    [[ $path != "$work"/* ]] || printf '.%s\0' "${path#"$work"}"
  done | LC_ALL=C sort -zu
}

# TRY. Copies its results as a fetch would, and all else that it wrote, in case the paths were misspelt.
set_aside() {
  local aside=$here/aside-$1 records path
  [[ ! -e $aside ]] || return 0
  mkdir -p "$aside.part" || return
  mapfile -d '' records < <(list_results "$1" && fetches_changes=true list_results "$1")
  printf '%s\0' "${records[@]}" | only file | copy_files "$work" "$aside.part" --dereference --hard-dereference || return
  while IFS= read -rd '' path; do
    [[ -e $aside.part/$path || -L $aside.part/$path ]] && continue
    mkdir -p "$aside.part/${path%/*}" || return
    if [[ -L $work/$path ]]; then cp -PT "$work/$path" "$aside.part/$path"; else mv -T "$work/$path" "$aside.part/$path"; fi || return
  done < <(printf '%s\0' "${records[@]}" | only '\(link\|unreadable\)')
  sync -f "$here" && mv "$aside.part" "$aside"
}
