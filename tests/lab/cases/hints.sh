# shellcheck shell=sh disable=SC3043,SC2154
# An ordinary user's C program, built against the installed library, sets its own core's speed
# and nobody else's.
# quick: --cpus 2
# full: --cpus 2 --param driver=setpolicy
# host: "$ROOT/tools/hint/install" "$SEEKER_BIN" "$PWD/prefix" && export PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig
# host: cc -Wall -Werror "$ROOT/tests/lab/cases/hints.c" -o hinter $(pkg-config --cflags --libs seeker-hint) -Wl,-rpath,'$ORIGIN'
# The library goes beside the program, since the guest's own /tmp would hide a checkout in the host's.
# host: cp prefix/lib/libseeker_hint.so.1 .
# host: cp "$ROOT/tests/lab/cases/classic-common" .
# shellcheck source=/dev/null
. classic-common

start --delta 4 --interval 125 --no-log
as_nobody hinter mem high mid low ignore dynamic dynamic >all
# From the top, the ladder needs most of the first second after "dynamic".
sed 5d all >speeds
same "the speeds after high, mid, low, ignore and dynamic" "$(cut -d/ -f1 speeds | xargs)" \
	"2200 1700 1100 2200 1100"
same "the CPUs of an ignored thread, and of a managed one" "$(tail -n 2 speeds | cut -d/ -f2 | xargs)" "2 1"

# A kernel thread that a sample lands in may raise the clock for an interval, which is 4 % of this.
watched=3

spin cpu 600 &
roots=$!
sleep 1
as_nobody hinter other $roots >/dev/null
watch_for 0.5
within "root's task at the top after nobody's hint" "$(share cpu 2200)" 0.9 1
hinter other $roots >/dev/null
watch_for $watched
within "root's task at the bottom after root's" "$(share cpu 1100)" 0.9 1
kill $roots

as_nobody seeker hint low -- spin cpu $((watched + 2)) &
sleep 1.5
watch_for $watched
within "a command's time at the bottom under seeker hint" "$(share cpu 1100)" 0.9 1
stop
