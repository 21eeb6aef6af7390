# shellcheck shell=sh disable=SC3043,SC2154
# `seeker sweep` measures a real command. The ladder is fooled by a dependent chain; a budget is not.
# full: --cpus 2

before=$(settings)
seeker sweep --delta 4 --interval 125 --max-slowdown 5 --repeats 1 -- spin dep --instructions 2e9
same "the exit status" $? 0
figure() { awk -F, -v row="$1" -v column="$2" 'NR == row + 1 && $2 == "measured" { print $column }' sweep/sweep.csv; }
within "the ladder's slowdown" "$(figure 1 12)" 0.5 1.2
within "the power that it saves" "$(figure 1 14)" 0.2 0.6
within "the budget's time over the ungoverned time" "1 + $(figure 2 12)" 0.85 1.2
same "the plots" "$(grep -l '(measured)' sweep/*.svg | wc -l)" 2
same "the settings afterwards" "$(settings)" "$before"
