# shellcheck shell=sh
# Work on every CPU, so that whatever the daemon takes comes out of some budget. In a job with
# barriers, what it takes from one rank holds up all of them.
# full: --cpus 2
# full: --cpus 16 --param static_mw=40000

governor performance
# Each step takes 50 ms at full speed.
judge_job job ranks "$(yes mem 2.75e7 | head -n "$(nproc)" | xargs)" 3
