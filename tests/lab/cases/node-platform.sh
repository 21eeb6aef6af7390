# shellcheck shell=sh disable=SC2154
# Beside a platform of ten times the package's power nothing is lost, and a cap can cover it.
# full: --param meter_ms=1000 --param platform_mw=200000

governor performance
governed large "taskset -c 1 spin mix 30"
joules="($(last energy_uj) / 1e6 + $(param platform_mw) * $(last elapsed_ns) / 1e12)"
base_joules="($(last class.mix.base_uj) / 1e6 + ($(last static_mw) + $(param platform_mw)) * $(last class.mix.base_ns) / 1e12)"
within "beside a large platform, the node's energy saved, in %" "100 * (1 - $joules / $base_joules)" -0.5 100

start --power-cap 214 --cap-covers machine --no-log
spin cpu 1000 &
spin cpu 1000 &
sleep 10
side_by_side capped "sleep 10"
within "the node's highest second, over a cap on the machine" "($(last highest_second_mw) / 1e3 + 200) / 214" 0.95 1.02
stop
