# For `promtool test rules`. In each case the node "bad" must alert, and "fine" must not.
rule_files: [../../packaging/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'seeker_measured_slowdown_ratio{instance="bad",bound="low"}', values: 0.07x99}
      - {series: 'seeker_measured_slowdown_ratio{instance="fine",bound="low"}', values: 0.07x99}
      - {series: 'seeker_measured_slowdown_ratio{instance="fine",bound="high"}', values: 0.2x99}
      - {series: 'seeker_mean_budget_ratio{instance="bad"}', values: 0.05x99}
      - {series: 'seeker_mean_budget_ratio{instance="fine"}', values: 0.1x99}
      - {series: 'seeker_measured_saving_ratio{instance="bad",bound="high"}', values: -0.01x99}
      - {series: 'seeker_measured_saving_ratio{instance="fine",bound="high"}', values: 0.01x99}
      - {series: 'seeker_measured_saving_ratio{instance="fine",bound="mean"}', values: -0.01x99}
    alert_rule_test:
      - alertname: SeekerMeasuredSlowdown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: "The audit on bad measures more slowdown than the budgets allow. `seeker status` shows each cgroup's, and `seeker pause` gives full speed."
      - alertname: SeekerMeasuredLoss
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, bound: high, severity: warning}
            exp_annotations:
              summary: "The audit on bad measures that seekerd costs energy. Stop it there."
  - interval: 1m
    input_series:
      - {series: 'up{job="seeker",instance="bad"}', values: 0x20}
      - {series: 'up{job="seeker",instance="fine"}', values: 0 0 1x18}
    alert_rule_test:
      - alertname: SeekerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: seeker, instance: bad, severity: warning}
            exp_annotations:
              summary: "seekerd on bad does not answer. Run `systemctl status seekerd` there."
  - interval: 1m
    input_series:
      - {series: 'seeker_tasks_over_budget{job="seeker",instance="bad"}', values: 2x20}
      - {series: 'seeker_tasks_over_budget{job="seeker",instance="fine"}', values: 0x8 2 2 0x8}
    alert_rule_test:
      - alertname: SeekerBudgetExceeded
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: seeker, instance: bad, severity: critical}
            exp_annotations:
              summary: "Tasks on bad are slowed past their budget. `seeker status` names them, and `seeker pause` gives full speed."
  - interval: 1m
    input_series:
      - {series: 'seeker_problems{job="seeker",instance="bad"}', values: 1x20}
      - {series: 'seeker_problems{job="seeker",instance="fine"}', values: 1x5 0x14}
    alert_rule_test:
      - alertname: SeekerDegraded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: seeker, instance: bad, severity: warning}
            exp_annotations:
              summary: "seekerd on bad has a fault. `seeker status` names it."
  - interval: 1m
    input_series:
      - {series: 'seeker_ticks_total{job="seeker",instance="bad"}', values: 0+2400x20}
      - {series: 'seeker_ticks_total{job="seeker",instance="fine"}', values: 0+2400x20}
      - {series: 'seeker_late_ticks_total{job="seeker",instance="bad"}', values: 0+600x20}
      - {series: 'seeker_late_ticks_total{job="seeker",instance="fine"}', values: 0+24x20}
    alert_rule_test:
      - alertname: SeekerTicksLate
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: seeker, instance: bad, severity: warning}
            exp_annotations:
              summary: "seekerd on bad is short of CPU time. Remove any CPU limit on it."
  - interval: 1m
    input_series:
      - {series: 'seeker_log_dropped_records_total{job="seeker",instance="bad"}', values: 0+9x20}
      - {series: 'seeker_log_dropped_records_total{job="seeker",instance="fine"}', values: 0 9x19}
    alert_rule_test:
      - alertname: SeekerLogDropping
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: seeker, instance: bad, severity: warning}
            exp_annotations:
              summary: "The log's disk on bad is full or slow. Governing goes on."
  - interval: 1m
    input_series:
      - {series: 'seeker_ticks_total{job="seeker",instance="bad"}', values: 0+2400x99}
      - {series: 'seeker_ticks_total{job="seeker",instance="fine"}', values: 0+2400x99}
      - {series: 'seeker_estimated_saved_joules{job="seeker",instance="bad"}', values: 0-60x99}
      - {series: 'seeker_estimated_saved_joules{job="seeker",instance="fine"}', values: 0+60x99}
    alert_rule_test:
      - alertname: SeekerCostsEnergy
        eval_time: 90m
        exp_alerts:
          - exp_labels: {job: seeker, instance: bad, severity: info}
            exp_annotations:
              summary: "seekerd on bad estimates that it costs energy. Check platform-watts, or stop it there."
  - name: a restart is not taken for a loss of energy
    interval: 1m
    input_series:
      - {series: seeker_ticks_total, values: 0+2400x9 0+2400x9}
      - {series: seeker_estimated_saved_joules, values: 0+600x9 0+600x9}
    promql_expr_test:
      - {expr: 'round(instance:seeker_estimated_saved_watts:deriv5m)', eval_time: 8m, exp_samples: [{value: 10}]}
      - {expr: 'instance:seeker_estimated_saved_watts:deriv5m', eval_time: 11m, exp_samples: []}
  - interval: 1m
    input_series:
      - {series: 'seeker_power_cap_watts{instance="bad"}', values: 400x20}
      - {series: 'seeker_power_cap_drawn_watts{instance="bad"}', values: 420x20}
      - {series: 'seeker_power_cap_watts{instance="fine"}', values: 400x20}
      - {series: 'seeker_power_cap_drawn_watts{instance="fine"}', values: 399x20}
      - {series: 'seeker_tasks_over_budget_by_cap{instance="fine"}', values: 8x20}
    alert_rule_test:
      - alertname: SeekerOverPowerCap
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: "bad draws more than its power cap. `seeker status` says why."
      - alertname: SeekerBudgetExceeded
        eval_time: 10m
        exp_alerts: []
