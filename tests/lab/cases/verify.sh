# shellcheck shell=sh disable=SC3043,SC2154
# `synth_bench verify` tells a clock that obeys from one that does not, and gives all back.
# quick: --cpus 2
# full: --cpus 2 --param driver=setpolicy --param lag_us=30000
# full: --cpus 4 --param little=2 --param domain=2

# A governor that follows the load would add a delay of its own to a lift.
governor performance
before=$(settings)
synth_bench verify >obedient
same "the exit status" $? 0
cat obedient
same "states that are off" "$(grep -c ' off on ' obedient)" 0
within "the slowest state's measured MHz" "$(awk '$1 == 0 && $2 == 1100 { print $4 }' obedient)" 1099 1101
within "the fastest state's" "$(awk '$1 == 4 && $2 == 2200 { print $4 }' obedient)" 2198 2202
timed() { awk -v field="$1" '/follows scaling_max_freq/ { print $field; exit }' obedient; }
lag=$(($(param lag_us) / 1000))
within "the ms that a lift takes" "$(timed 7)" $lag $((lag + 2))
within "and a lowering" "$(timed 12)" $lag $((lag + 2))
same "the settings afterwards" "$(settings)" "$before"

synth_bench verify --states 64 >/dev/null 2>&1 &
changed() { [ "$(settings)" != "$before" ]; }
eventually 5 "verify takes the clocks" changed
kill $!
wait $!
same "the settings after SIGTERM" "$(settings)" "$before"

echo 1 >/sys/module/lab/parameters/stuck
synth_bench verify >stuck 2>&1
same "the exit status with a stuck driver" $? 1
same "it is named" "$(grep -c 'frequency of CPU 0-[13] is only for show' stuck)" 1
same "the settings after that" "$(settings)" "$before"
