# For `promtool test rules`: how the site's rules count each kind of node, and their alerts.
rule_files: [../../packaging/prometheus/site.yml]
evaluation_interval: 30s
tests:
  - interval: 30s
    input_series:
      - {series: seeker_site_limit_watts, values: 1000x30 stale}
      - {series: 'up{job="seeker",instance="follows"}', values: 1x60}
      - {series: 'seeker_site_fallback_watts{job="seeker",instance="follows",member="a"}', values: 400x60}
      - {series: 'seeker_site_offer_watts{job="seeker",instance="follows",member="a",slowdown="0"}', values: 250x60}
      - {series: 'seeker_power_cap_drawn_watts{job="seeker",instance="follows"}', values: 240x60}
      # Its series get no mark that they have ended, as when Prometheus restarts.
      - {series: 'up{job="seeker",instance="lost"}', values: 1 1 0x58}
      - {series: 'seeker_site_fallback_watts{job="seeker",instance="lost",member="b"}', values: 300 300}
      - {series: 'seeker_site_offer_watts{job="seeker",instance="lost",member="b",slowdown="0"}', values: 90 90}
      - {series: 'up{job="seeker",instance="never-seen"}', values: 0x60}
      - {series: 'up{job="seeker",instance="paused"}', values: 1x60}
      - {series: 'seeker_site_fallback_watts{job="seeker",instance="paused",member="c"}', values: 350x60}
      - {series: 'seeker_power_cap_drawn_watts{job="seeker",instance="paused"}', values: 370x60}
      - {series: 'up{job="seeker",instance="no-follower"}', values: 1x3 stale}
      - {series: 'seeker_node_watts{job="seeker",instance="no-follower"}', values: 500x3 stale}
    promql_expr_test:
      - expr: member:seeker_round + 0
        eval_time: 1m
        exp_samples:
          - {labels: '{instance="follows",member="a",slowdown="0"}', value: 250}
          - {labels: '{instance="lost",member="b",figure="reserved"}', value: 300}
          - {labels: '{instance="never-seen",figure="reserved"}', value: 400}
          - {labels: '{instance="paused",member="c",figure="reserved"}', value: 370}
          - {labels: '{instance="no-follower",figure="reserved"}', value: 500}
      - expr: site:seeker_round + 0
        eval_time: 12m
        exp_samples:
          - {labels: '{slowdown="0"}', value: 250}
          - {labels: '{figure="offers"}', value: 1}
          - {labels: '{figure="reserved"}', value: 1070}
          - {labels: '{figure="age"}', value: 0}
          - {labels: '{figure="fallbacks"}', value: 1050}
          - {labels: '{figure="limit"}', value: 1000}
    alert_rule_test:
      - alertname: SeekerSiteOverLimit
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The site draws more than its limit. If every clock is at its slowest, run less work."
      - alertname: SeekerSiteFallbacksDoNotFit
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The nodes' fallback caps add up to more than the limit, so the site could pass it if Prometheus stopped."
      - alertname: SeekerSiteNodeNotFollowing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: paused, severity: warning}
            exp_annotations:
              summary: "paused does not follow the site's limit. Run `journalctl -u seeker-site` and `seeker status` there."
      - {alertname: SeekerSiteHasNoLimit, eval_time: 12m, exp_alerts: []}
      - alertname: SeekerSiteHasNoLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "seeker_site_limit_watts has no usable value, so every node is held at its fallback or below."
