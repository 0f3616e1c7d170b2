# shellcheck shell=bash disable=SC2154,SC2034
# Bringing the folder up to date with the one on the user's computer. Only changes are sent, what commands made
# stays, and a file that has changed here is set aside before anything takes its place.
#
# The caller sets $content, which stands for the files that the job brings; $source, for the folder that they
# came from; and $prefix, for the names of its tries if other jobs may share $here. Under $here:
#
#   versions           `VERSION ./NAME` for all that was sent
#   stamps             `STAMP ./NAME` for the same, as it was once it had arrived
#   CONTENT.unpacked   the folder is up to date with that
#   removed/           what was set aside
#   PREFIXowed         a job's latest try and the paths that it asks back, until those are fetched
#   last-setup         the name of the latest set-up
#
# Each list is sorted, and its records end in NUL. $here is locked while the folder changes or a command starts.

# A list's new version goes over its clean folder, and is copied afresh after its set-up.
has_folder() {
  local said
  if [[ -e $here/base/version && $(< "$here/base/version") != "$version" ]]; then
    said=$({ vacate && remove_tree "$here/base"; } 2>&1) || { fail "$said"; return; }
  fi
  said=$({ mkdir -p "$here" && set_aside_owed && note_set_up; } 2>&1) || { fail "$said"; return; }
  # A job that has begun goes on in the folder as it left it.
  if [[ ! $content ]] || [[ -e $here/$content.unpacked && (! $prefix || -e $here/${prefix}1.1) ]]; then reply=yes; else reply=no; fi
}

# Another job's results that are not yet fetched must outlast what this job writes in the same folder.
set_aside_owed() {
  local note ours=$work
  for note in "${here%/*}"/*/*owed; do
    [[ -f $note && ! $note -ef $here/${prefix}owed ]] || continue
    (
      # shellcheck disable=SC1090
      source "$note" && [[ $work == "$ours" ]] || exit 0
      inspect "$here/$name"
      [[ ! $reply =~ ^(exited|killed) ]] || { fetches_changes=false set_aside "$name" && rm -f "$note"; }
    ) || {
      echo "An earlier job's results could not be set aside. Fetch them with hunter attach, or remove $note to give them up." >&2
      return 1
    }
  done
}

# TRY. All that could be sent has reached the user's computer. Only a success owes a path that is missing.
note_fetched() {
  local lacks=unreadable
  [[ ! -e $here/$1/exit.0 ]] || lacks+='|missing'
  reply=ok
  list_results "$1" | grep -qazE "^($lacks) " || rm -f "$here/${prefix}owed"
}

# A set-up runs again if another has run since. One that is skipped does not show its old output.
note_set_up() {
  local pid
  [[ $setup ]] || return 0
  inspect "$here/$setup"
  if [[ $reply == exited* && -e $here/last-setup && $(< "$here/last-setup") != "$setup" ]]; then
    forget "$setup"
  elif [[ $reply == "exited 0" && $prefix && -e $here/$setup/log ]]; then
    mv "$here/$setup/log" "$here/$setup/log.shown"
  fi
  [[ -e $here/last-setup && $(< "$here/last-setup") == "$setup" ]] || echo "$setup" > "$here/last-setup"
}

# BYTES FILE. Every byte is read whatever happens, or the rest would be taken for the next call.
receive() {
  local codes
  mkdir -p "${2%/*}"
  head -c "$1" | { cat > "$2" || ! cat > /dev/null; }
  codes=("${PIPESTATUS[@]}")
  ((codes[0] == 0)) || kill $$
  ((codes[1] == 0)) && (($(stat -c %s "$2") == $1))
}

# FUNCTION BYTES. Runs it on the data that comes, with the lock, in a scratch folder that lasts between calls.
with_data() {
  local said scratch=$here/sending.$$
  reply=ok
  { said=$({ receive "$2" "$scratch/data" && cd "$scratch" && flock 8 && LC_ALL=C "$1" >&3; } 2>&1 8< "$here"); } 3>&1 ||
    { rm -rf "$scratch"; fail "${said::500}"; }
}

# BYTES of a gzipped list of versions. Prints `send NAME` for each file that is needed, or else `same`.
compare() { with_data compare_offer "$1"; }

# BYTES of a .tar.gz of those files.
unpack() { with_data apply_changes "$1"; }

compare_offer() {
  if is_in_use; then # what is missing may be that job's doing
    [[ -e $here/$content.unpacked ]] || refuse_changes || return
    printf 'same\0' && rm -rf "$PWD"
    return
  fi
  gzip -dc data | sort -z > offered && work_out_changes || return
  without wanted < altered | also_in listed | as_records differs
  if [[ -s wanted || -s dropped || ! -s offered ]]; then
    as_records send < wanted && mv wanted asked
  else
    printf 'same\0' && finish_sending
  fi
}

# Both a version and a stamp begin with 4 if they are a folder's.
work_out_changes() {
  touch "$here/versions" "$here/stamps" && mkdir -p "$work" && cp "$here/versions" compared || return
  names < offered > listed
  without offered < compared | names | without listed > dropped
  look_at < listed
  also_in "$here/stamps" < now > untouched
  { without compared < offered | names && without <(names < now) < listed; } | sort -zu > wanted
}

# Writes the stamps of these names to `now`, and those that were changed or made here to `altered`.
look_at() {
  stamps > now
  without "$here/stamps" < now | grep -zv ^4 | names > altered
}

apply_changes() {
  local times=()
  if is_in_use || ! cmp -s compared "$here/versions"; then refuse_changes || return; fi
  sort -zmu asked dropped | look_at
  # A changed file must look newer than all that was built from its last version.
  [[ ! -s $here/versions ]] || times=(--touch)
  grep -z ^4 offered | names > folders
  grep -z ^4 now | names > folders_here
  rm -f "$here"/*.unpacked
  move_aside < altered || return
  without altered < dropped | without folders_here | in_folder rm -f || return
  without folders < asked | also_in folders_here | move_aside || return
  # A folder that is left empty goes too, or Python would still import it.
  { cat dropped && xargs -0r dirname -z < dropped; } | sort -zur | in_folder rmdir -p 2> /dev/null
  tar -xzf data --no-same-owner "${times[@]}" -C "$work" && in_folder mkdir -p < folders || return
  stamps < asked | sort -zmu - untouched > arrived || return
  sync -f "$work" && mv arrived "$here/stamps" && mv offered "$here/versions" && finish_sending
}

finish_sending() {
  [[ -e $here/$content.unpacked ]] || { rm -f "$here"/*.unpacked && : > "$here/$content.unpacked"; } || return
  # So that `exec` finds the folder of a job that rented the machine.
  [[ ! $source || -e ${here%/*}/$source ]] || ln -sfT "${here##*/}" "${here%/*}/$source"
  find "$here" -maxdepth 1 -name 'sending.*' \( -samefile . -o -mtime +0 \) -exec rm -rf {} +
}

move_aside() {
  local name
  while IFS= read -rd '' name; do
    [[ -e $work/$name || -L $work/$name ]] || continue
    if [[ ! -L $work/$name && -d $work/$name && ! $(find "$work/$name" ! -type d -print -quit) ]]; then
      rm -r "${work:?}/$name" || return
      continue
    fi
    mkdir -p "$here/removed/${name%/*}" && mv -T --backup=numbered "$work/$name" "$here/removed/$name" || return
    printf 'aside %s\0place %s\0' "$name" "$here/removed"
  done
}

# Prints `STAMP NAME` for those of the names that exist. A stamp has the kind, the size and the time.
stamps() { in_folder stat --printf '%f:%s:%.Y %n\0' 2> /dev/null | cut -zb 1,5- | sort -z; }

in_folder() (cd "$work" && xargs -0r "$@" --)
without() { comm -z23 - "$1"; }
also_in() { comm -z12 - "$1"; }
as_records() { sed -z "s/^/$1 /"; }

# Whether another job's command or set-up is running in the folder.
is_in_use() {
  local file pid reply
  for file in "$here"/*/pid; do
    [[ -e ${file%/*}/gpu-hunter-job && ($prefix || $file != "$here/$setup/pid") ]] || continue
    inspect "${file%/*}"
    [[ $reply != running ]] || return 0
  done
  return 1
}

refuse_changes() {
  echo "Another job is using this folder, so your changes were not sent. Wait for it to end, or cancel it." >&2
  return 1
}

# As `start`, unless another job has changed the folder since this one sent it.
start_in_folder() {
  local name=$1
  mkdir -p "$here"
  {
    flock 8
    if [[ ! $content || -e $here/$content.unpacked || -e $here/$1/pid ]]; then
      [[ $2 || $name == "$setup" || ${#paths[@]} == 0 ]] || declare -p here work paths name > "$here/${prefix}owed"
      start "$@" 8<&-
    else
      fail "Another job has changed the folder since this one sent it, so nothing was started. Run it again."
    fi
  } 8< "$here"
}
