#!/bin/bash
# A real Prometheus scrapes seekerd, evaluates the alert rules and answers the dashboard's queries.
# shellcheck disable=SC2317,SC2016 # `eventually` calls the functions; Grafana's variables start with $
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"
shipped=$root/packaging/prometheus

promtool check rules "$shipped"/*.yml && promtool test rules "$root"/tests/system/prometheus-{alerts,site}.yml
same "the rules fire when they should, and only then" $? 0

metrics=$(free_port)
seekerd --max-slowdown 5% --power-cap 1000W --simulate --realtime --duration 5min --no-log --runtime-dir run --metrics "$metrics" --cgroup-metrics >/dev/null 2>&1 &
daemon=$!
eventually 20 "seekerd serves metrics" curl -f --noproxy '*' -o page "http://127.0.0.1:$metrics/metrics"
seeker budget --runtime-dir run --cgroup / 5%
has() { curl -f --noproxy '*' -o page "http://127.0.0.1:$metrics/metrics" && grep -F "$1" page; }
# The first interval takes four or five pairs, 11 s apart.
eventually 120 "a cgroup with a rule has an audit of its own" has 'seeker_cgroup_measured_slowdown_ratio{cgroup="/'
promtool check metrics <page
same "promtool finds no fault in them" $? 0

sed 's/interval: 5s/interval: 1s/' "$shipped/site.yml" >site.yml
echo 'groups: [{name: limit, rules: [{record: seeker_site_limit_watts, expr: "500"}]}]' >limit.yml
cat >prometheus.yml <<END
global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: ["$shipped/alerts.yml", site.yml, limit.yml]
scrape_configs:
  - {job_name: seeker, static_configs: [{targets: ["127.0.0.1:$metrics"]}]}
END
web=127.0.0.1:$(free_port)
prometheus --config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address="$web" 2>prometheus.log &
answers() { promtool query instant -o json "http://$web" "$1" | jq -e 'any(.[]; .value[1] != "NaN")'; }
eventually 60 "Prometheus works out a saving" answers 'instance:seeker_estimated_saved_watts:deriv5m > 0'
seeker site --runtime-dir run --prometheus "http://$web" --fallback 400 --interval 1s 2>site.log &
eventually 30 "a site of one node gives it the limit, less the margin" answers 'seeker_power_cap_watts > 497 < 498'

# queries MODE
queries() {
	jq -r '.panels[].targets[].expr' "$shipped/dashboard.json" |
		sed 's/$instance/.*/g; s/$__rate_interval/1m/g; s/$__range/1h/g; s/$mode/'"$1/g"
}
same "the dashboard has queries" "$(queries simulating | wc -l)" 25
while read -r query; do
	eventually 20 "the dashboard gets data for ${query:0:60}" answers "$query"
done < <(queries simulating)
same "a simulated machine is not counted as a governed one" \
	"$(queries governing | grep -v site: | while read -r query; do answers "$query" >/dev/null && echo "$query"; done)" \
	'sum(1 - up{job="seeker"})'
while read -r metric; do
	eventually 5 "the rules' $metric exists" answers "$metric"
done < <(grep -ohP '(?<!:)seeker_\w+' "$shipped"/*.yml | sort -u)

kill $daemon
eventually 20 "a stopped daemon raises an alert" answers 'ALERTS{alertname="SeekerDown"}'
finish
