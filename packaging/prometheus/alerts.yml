# Rules for a fleet of seekerd, scraped under the job name "seeker".
groups:
  - name: seeker
    rules:
      # The saving is a gauge that starts again with the daemon, so windows with a restart are left out.
      - record: instance:seeker_estimated_saved_watts:deriv5m
        expr: deriv(seeker_estimated_saved_joules[5m]) unless resets(seeker_ticks_total[5m]) > 0

      # The audit's whole interval must be on the wrong side. The promise allows half a point for measuring error.
      - alert: SeekerMeasuredSlowdown
        expr: seeker_measured_slowdown_ratio{bound="low"} > ignoring (bound) (seeker_mean_budget_ratio + 0.005)
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "The audit on {{ $labels.instance }} measures more slowdown than the budgets allow. `seeker status` shows each cgroup's, and `seeker pause` gives full speed."

      - alert: SeekerMeasuredLoss
        expr: seeker_measured_saving_ratio{bound="high"} < 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The audit on {{ $labels.instance }} measures that seekerd costs energy. Stop it there."

      - alert: SeekerDown
        expr: up{job="seeker"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "seekerd on {{ $labels.instance }} does not answer. Run `systemctl status seekerd` there."

      - alert: SeekerBudgetExceeded
        expr: seeker_tasks_over_budget > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Tasks on {{ $labels.instance }} are slowed past their budget. `seeker status` names them, and `seeker pause` gives full speed."

      # Tasks that the cap takes past their budgets are counted apart, and fire no alert.
      - alert: SeekerOverPowerCap
        expr: seeker_power_cap_drawn_watts > 1.02 * seeker_power_cap_watts
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} draws more than its power cap. `seeker status` says why."

      - alert: SeekerDegraded
        expr: seeker_problems > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "seekerd on {{ $labels.instance }} has a fault. `seeker status` names it."

      - alert: SeekerTicksLate
        expr: rate(seeker_late_ticks_total[10m]) / rate(seeker_ticks_total[10m]) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "seekerd on {{ $labels.instance }} is short of CPU time. Remove any CPU limit on it."

      - alert: SeekerLogDropping
        expr: rate(seeker_log_dropped_records_total[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The log's disk on {{ $labels.instance }} is full or slow. Governing goes on."

      - alert: SeekerCostsEnergy
        expr: avg_over_time(instance:seeker_estimated_saved_watts:deriv5m[1h]) < 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "seekerd on {{ $labels.instance }} estimates that it costs energy. Check platform-watts, or stop it there."
