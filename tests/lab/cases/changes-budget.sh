# shellcheck shell=sh disable=SC2034
# The changing machine of changes.sh, under a budget.
# full: --cpus 3
# full: --cpus 3 --param driver=setpolicy
# host: cp "$ROOT/tests/lab/cases/changes.sh" .
budget=15
# shellcheck source=/dev/null
. changes.sh
