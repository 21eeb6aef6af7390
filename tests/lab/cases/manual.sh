# shellcheck shell=sh disable=SC2154,SC3040
# Runs each command of the quick start, as written, on a machine that can be governed.
# Only the daemon and the trial are cut short. tests/system/manual.sh runs the README's.
# full: --param driver=setpolicy
# host: awk '/^```/ { on = /^```sh/; next } on' "$ROOT/docs/quick-start.md" >quick-start.commands

# The lab has the programs already, and no compiler. The packaging tests build and install them.
cargo() { :; }
mkdir -p target/release
for program in seekerd seeker decodelog synth_bench; do ln -s /usr/local/bin/$program target/release/; done
sudo() {
	case $* in
	install*) shift && for file; do [ -e "$file" ] || return; done ;;
	'seeker trial'*) eval "$(echo "$*" | sed 's/--for [^ ]*/--for 8s/')" ;;
	# It refuses this busy machine, and has cases of its own.
	'seeker doctor --measure') { "$@" 2>&1 || :; } | grep 'needs an idle machine' ;;
	seekerd*) shift && start "$@" && sleep 1.5 && kill -INT "$daemon" && wait "$daemon" ;;
	*) "$@" ;;
	esac
}

spin mem 300 &
count=0
while read -r command <&4; do
	count=$((count + 1))
	(set -o pipefail && eval "$command") >output 2>&1
	status=$?
	same "$command" $status 0
	[ $status = 0 ] || cat output
done 4<"/usr/local/bin/quick-start.commands"
within "commands run" $count 8 30
same "the report is a page" "$(grep -cim1 '<html' report.html)" 1
