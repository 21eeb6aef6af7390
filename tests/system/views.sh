#!/bin/bash
# top in a real terminal, and the exports under other readers. --full adds the report in Chromium.
# shellcheck source=tests/system/common
. "$(dirname "$(readlink -f "$0")")/common"
export SEEKER_RUNTIME_DIR=$work/run LC_ALL=C.UTF-8
unset NO_COLOR

scenario=$root/tests/system/odd-names.toml
seekerd --simulate "$scenario" --delta 4 --interval 125 --log classic_ >/dev/null 2>&1
seekerd --simulate "$scenario" --max-slowdown 5% --log budget_ >/dev/null 2>&1

terminal() { tmux -u -f /dev/null -S "$work/tmux" "$@"; }
trap 'terminal kill-server 2>/dev/null; clean_up' EXIT
shows() { terminal capture-pane -p | grep -qE -- "$1"; }
coloured() { terminal capture-pane -pe | grep -cE $'\e\\[([0-9]+;)*[349][0-8][;m]'; }
# after KEYS WHAT PATTERN
after() {
	terminal send-keys "$1"
	eventually 20 "$2" shows "$3"
}
type_in() { terminal send-keys "clear; $1" Enter; }

terminal new-session -d -x 80 -y 24 "PATH='$PATH' PS1='ready> ' bash --norc"
type_in 'seeker top budget_0 --at 3s'
eventually 20 "a replay starts where it is told to" shows '^3 s of 20 s'
within "it has colour" "$(coloured)" 5 24
same "a name's escape code is shown and not obeyed" "$(shows '\\x1b]2;x\\x07' && terminal display -p '#T' | grep -cx x)" 0
after Right "it seeks forward" '^8 s of'
after PageUp "it seeks back" '^6 s of'
after s "it sorts" 'tasks by slowdown'
after + "it speeds up" '2×'
after + "and again" '4×'
after Space "it plays to the end" '^20 s of'
after Home "it returns to the start" '^0 s of'
after q "it gives the terminal back" '^ready>'

seekerd --simulate "$scenario" --max-slowdown 5% --realtime --duration 1h --no-log >/dev/null 2>&1 &
eventually 20 "a daemon runs" seeker status
type_in 'NO_COLOR=1 seeker top'
eventually 20 "top attaches to it" shows '<script>a\(\)//.* 5\.0%'
same "NO_COLOR leaves no colour" "$(coloured)" 0
seeker stop >/dev/null 2>&1
eventually 20 "it notices that the daemon has gone" shows 'no daemon is running'
after C-c "Ctrl-C ends it" '^ready>'

readers=${CARGO_TARGET_DIR:-$root/target}/duckdb
[[ -d $readers/duckdb ]] || python3 -m pip install -q --root-user-action=ignore --target "$readers" 'duckdb>=1,<3' || exit
# exports NAME LOG...
exports() {
	decodelog --format jsonl "${@:2}" >"$1.jsonl" 2>/dev/null
	seeker export "${@:2}" -o "$1" 2>/dev/null && seeker export "${@:2}" -o "$1.sqlite" 2>/dev/null
	same "SQLite and DuckDB read the $1 logs as decodelog does" \
		"$(PYTHONPATH=$readers python3 "$root/tests/system/read_back.py" "$1")" "$(wc -l <"$1.jsonl") rows"
}
exports odd "$root/src/log/tests/version-1.log" classic_0 budget_0

if [[ ${1-} == --full ]]; then
	seekerd --simulate server --duration 4min --log long_ >/dev/null 2>&1
	exports long long_0
	need chromium
	seeker report classic_0 budget_0 2>/dev/null
	browser=(chromium --headless --disable-gpu --no-first-run --disable-background-networking
		--disable-component-update --disable-sync --user-data-dir="$work/profile" --enable-logging=stderr)
	((UID)) || browser+=(--no-sandbox)
	"${browser[@]}" --dump-dom "file://$work/report.html" >dom 2>browser.log
	count() { grep -oE -- "$1" dom | wc -l; }
	same "the browser finds every section" "$(count '<h2>')" 7
	same "and a strip for each domain and two for each task" "$(count '<svg class="strip"')" $((2 * (8 + 2 * 6)))
	within "names are text" "$(count '<bdi>&lt;img id=x src&gt;</bdi>')" 2 3
	same "no name became an element" "$(count '<(img|script)[ >]| id="x"')" 0
	same "the page tried to load and run nothing" "$(grep -c CONSOLE browser.log)" 0
fi
finish
