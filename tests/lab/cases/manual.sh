# shellcheck shell=sh disable=SC2154,SC3040
# Runs each command of the README and the quick start, as written, on a machine that can be governed.
# Only the daemon and the trial are cut short.
# full:
# full: --param driver=setpolicy
# host: for page in README docs/quick-start; do awk '/^```/ { on = /^```sh/; next } on' "$ROOT/$page.md" >"${page#*/}.commands"; done
page=README
[ "$(param driver)" = table ] || page=quick-start

# The lab has the programs already, and no compiler. The packaging tests build and install them.
cargo() {
	[ "$1" = run ] || return 0
	while [ "$1" != -- ]; do shift; done
	shift
	seekerd "$@"
}
mkdir -p target/release tests
for program in seekerd seeker decodelog synth_bench; do ln -s /usr/local/bin/$program target/release/; done
sudo() {
	case $* in
	install*) shift && for file; do [ -e "$file" ] || return; done ;;
	'seeker trial'*) eval "$(echo "$*" | sed 's/--for [^ ]*/--for 8s/')" ;;
	seekerd*--duration*) "$@" ;;
	seekerd*) shift && start "$@" && sleep 1.5 && kill -INT "$daemon" && wait "$daemon" ;;
	*) "$@" ;;
	esac
}

spin mem 300 &
count=0
while read -r command <&4; do
	# That one is what runs this.
	[ "$command" != ./tests/run ] || continue
	count=$((count + 1))
	(set -o pipefail && eval "$command") >output 2>&1
	status=$?
	same "$command" $status 0
	[ $status = 0 ] || cat output
done 4<"/usr/local/bin/$page.commands"
within "commands run" $count 8 30
same "the report is a page" "$(grep -cim1 '<html' report.html)" 1
