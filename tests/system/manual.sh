#!/bin/bash
# The README's commands, and the manual's links. The lab's case `manual` runs the quick start.
# shellcheck source=tests/system/common
. "$(dirname "$(readlink -f "$0")")/common"

mapfile -t commands < <(awk '/^```/ { on = /^```sh/; next } on' "$root/README.md")
same "after its first command, the README has only the one that runs this" "${commands[*]:1}" ./tests/run
# The packaging tests build from a fresh repository, and run the same options.
eval "seekerd ${commands[0]#cargo run * -- }" >summary
same "${commands[0]}" $? 0
read -r low high < <(sed -nE 's/.*audit: saved \S+ \((\S+)% to (\S+)%\) of the machine.*/\1 \2/p' summary)
within "its audit's interval holds the true saving" "$(grep -oP 'On this model.* saved \K[0-9.]+' summary)" "${low:-1}" "${high:-0}"

dead_links() { python3 "$root/tests/system/dead_links.py" "$@" 2>&1 | xargs -d '\n'; }
same "the manual has no dead link" "$(dead_links "$root"/{.,docs,patches-docs,tests/lab}/*.md)" ""
"$root/packaging/manual" packaged
same "nor has the packaged one" "$(dead_links packaged/*.md)" ""
for page in "$root"/docs/*.md; do
	grep -qF "(docs/${page##*/})" "$root/README.md" || fail "the README does not list ${page##*/}"
done
finish
