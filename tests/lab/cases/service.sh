# shellcheck shell=sh
# Memory-bound requests of 0.7 ms, on a CPU that they keep about half busy. They arrive at the same
# moments in each run, so the responses can be compared with those without seeker.
# quick: --cpus 2 --param mhz=1000,1500,2000,2500,3000

serve="taskset -c 1 requests mem 30 600 393000 >responses"
power() { echo "($(last energy_uj) / $(last elapsed_ns))"; }
governor performance
taskset -p -c 0 $$ >/dev/null
side_by_side free "$serve"
within "the CPU's load" "$(last class.mem.run_ns) / $(last elapsed_ns)" 0.4 0.45
read -r free_median free_tail <responses
free_power=$(power)

start --max-latency 10% --no-log
side_by_side latency "$serve"
stop
read -r median tail <responses
within "latency: the median response's growth, in %" "100 * ($median / $free_median - 1)" 0 11
within "latency: the 99th percentile's" "100 * ($tail / $free_tail - 1)" 0 11
within "latency: energy saved, in %" "100 * (1 - $(power) / $free_power)" 5 100

governed slowdown "$serve"
assert_bound mem
within "slowdown: energy saved, in %" "100 * (1 - $(power) / $free_power)" 5 100
