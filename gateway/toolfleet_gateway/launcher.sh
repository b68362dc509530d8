# The first process of a stdio server's container: busybox sh launcher.sh COMMAND ARGUMENTS...
#
# For each NAME that the gateway writes to the FIFO `start`, it runs the command on the FIFOs NAME.in and NAME.out,
# reports on NAME.status, and stops the command when the gateway closes NAME.life or dies.
# It uses nothing of the image but the command.

directory=${0%/*}
busybox=$directory/busybox

# The shell would prefer its own applet to the image's program of the same name.
find_program() {
  program=$1
  case $program in */*) ;; *)
    set -f
    IFS=:
    for folder in $PATH; do
      if [ -f "$folder/$1" ] && [ -x "$folder/$1" ]; then program=$folder/$1; break; fi
    done
    unset IFS
    case $program in */*) ;; *) program=/not-on-PATH/$1 ;; esac
  esac
}

memory_kills() {
  for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ -r $file ] && while read -r key count; do
      [ "$key" = oom_kill ] && kills=$count && return
    done <$file
  done
  kills=0
}

supervise() {
  # The FIFOs are gone if the gateway has changed its mind, which is nothing for the server's log.
  [ -p "$directory/$name.status" ] || exit
  { exec 3>"$directory/$name.status" 4<"$directory/$name.life" 5<"$directory/$name.in" 6>"$directory/$name.out" 7<&-; } 2>&-
  echo started >&3
  memory_kills
  before=$kills
  "$busybox" setsid "$busybox" env -i -- "$@" <&5 >&6 3>&- 4<&- 5<&- 6>&- &
  server=$!
  exec 5<&- 6>&-
  {
    trap : TERM
    read -r _ <&4
    kill -TERM -$server
    "$busybox" sleep 2
    kill -KILL -$server
  } 3>&- 2>&- &
  trap '' TERM PIPE
  wait $server
  code=$?
  kill -KILL -$server $! 2>&-
  memory_kills
  echo "$code $((kills - before))" >&3 2>&-
}

serve() {
  trap 'wait; exit' TERM
  while :; do
    name=
    # A read that times out drops what it has, so only the first character is read under the limit.
    read -r -t 0.5 -n 1 first <&7 && read -r name <&7 && name=$first$name
    jobs >&- 2>&-  # reaps the supervisors that have finished
    case $name in *[!0-9a-f]* | '') ;; *) supervise "$@" & ;; esac
  done
}

find_program "$1"
shift
set -- "$program" "$@"
# The shell drops variables with names such as a.b-c and adds its own, so the command gets the original environment.
while IFS= read -r -d '' variable; do
  case $variable in *=*) set -- "$variable" "$@" ;; esac
done </proc/$$/environ

"$busybox" rm -rf "$directory/start"
"$busybox" mkfifo -m 660 "$directory/start" || exit
serve "$@" 7<>"$directory/start" &

# Waiting is also what reaps orphans.
trap 'trap "" TERM; kill -TERM -$$ $! 2>&-; wait; exit 0' TERM INT
wait $!
exit 1
