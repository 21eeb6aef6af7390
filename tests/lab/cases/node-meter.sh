# shellcheck shell=sh disable=SC2154,SC2016
# A slow meter of the node gives the rest of the machine, beside RAPL or in its place.
# quick: --param meter_ms=1000 --param platform_mw=10000
# full: --param meter_ms=1000 --param platform_mw=10000 --param rapl=0

set_param() { echo "$2" >"/sys/module/lab/parameters/$1"; }
status() { seeker status --json | jq -r "$1"; }
# The node's true joules in the last run that was kept.
node_joules() { echo "($(last energy_uj) / 1e6 + $(param platform_mw) * $(last elapsed_ns) / 1e12)"; }
if [ "$(param rapl)" = Y ]; then rest=10 seconds=60; else rest=0 seconds=120; fi

governor performance
same "the doctor finds it" "$(seeker doctor --json | jq -c '.node.meters | map([.name, .covers])')" '[["ACPI","machine"]]'
governed steady "taskset -c 1 spin mem $seconds"
assert_bound mem
assert_saving mem
summary() { jq -r "$1" summary.steady; }
same "the figures cover the machine" "$(summary '[.saving_covers, .node.rest_source, .problems[]] | join(" ")')" "machine measured"
within "the rest less the truth, in watts" "$(summary .node.rest_watts) - $rest" -0.3 0.3
within "the energy, over the node's" "$(summary '.measured_joules + .platform_joules') / $(node_joules)" 0.99 1.01
base_seconds="($(last class.mem.base_ns) / 1e9)"
true_saving="(1 - $(node_joules) / ($(last class.mem.base_uj) / 1e6 + ($(last static_mw) + $(param platform_mw)) / 1e3 * $base_seconds))"
echo "note the audit's saving is $(summary '.audit.saving | tojson'), and the truth $(awk "BEGIN { print $true_saving }")"
within "the true saving, within the audit's interval" "$true_saving" "$(summary .audit.saving.low)" "$(summary .audit.saving.high)"
[ $rest = 0 ] || within "the audit's saving less the node's true one" "$(summary .audit.saving.mean) - $true_saving" -0.02 0.02

start --max-slowdown 5% --no-log
set_param meter_stuck 1
sleep 8
spin cpu 13 &
spin cpu 13
hears "ACPI power meter is left out: it stays at"
set_param meter_stuck 0
sleep 3
same "a meter that recovers is used again" "$(status '[.node.meter, .problems[]] | join(" ")')" ACPI
stop
