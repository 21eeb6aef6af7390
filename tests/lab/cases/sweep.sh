# shellcheck shell=sh disable=SC3043,SC2154
# `seeker sweep` measures a real command. The ladder is fooled by a dependent chain; a budget is not.
# full: --cpus 2

before=$(settings)
seeker sweep --delta 4 --interval 125 --max-slowdown 5 --repeats 1 -- spin dep --instructions 2e9
same "the exit status" $? 0
cell() { awk -F, -v row="$1" -v column="$2" 'NR == row + 1 && $2 == "measured" { print $column }' sweep/sweep.csv; }
within "the ladder's slowdown" "$(cell 1 12)" 0.7 1
within "the power that it saves" "$(cell 1 14)" 0.3 0.5
within "the budget's time over the ungoverned time" "1 + $(cell 2 12)" 1 1.08
same "the plots" "$(grep -l '(measured)' sweep/*.svg | wc -l)" 2
same "the settings afterwards" "$(settings)" "$before"
