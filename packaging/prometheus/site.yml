# Rules for a site's power limit, which `seeker site` follows: see site.md.
# Every target of the job "seeker" counts. Record the limit yourself, as seeker_site_limit_watts.
groups:
  - name: seeker-site
    # The job's scrape_interval and `seeker site --interval` must be the same as this.
    interval: 5s
    rules:
      # A node's fallback is remembered for as long as it is a target.
      - record: instance:seeker_site_fallback_watts
        expr: |
          max by (instance, member) (seeker_site_fallback_watts{job="seeker"})
          or on (instance) (instance:seeker_site_fallback_watts and on (instance) up{job="seeker"})

      # Each node's offer at its last scrape, fixed for this round. One that made none is counted at its
      # fallback, or at the largest if its own was never seen, or at what it draws if that is more.
      - record: member:seeker_round
        expr: |
          max by (instance, member, slowdown) (
            seeker_site_offer_watts{job="seeker"} > 0
            and timestamp(seeker_site_offer_watts{job="seeker"}) == on (instance) group_left timestamp(up{job="seeker"})
          )
          or on (instance) label_replace(
            (
              max by (instance) (seeker_power_cap_drawn_watts{job="seeker"} or on (instance) seeker_node_watts{job="seeker"})
                > on (instance) group_left (member) instance:seeker_site_fallback_watts
              or on (instance) instance:seeker_site_fallback_watts
              or on (instance) max by (instance) (seeker_node_watts{job="seeker"})
                > scalar(max(instance:seeker_site_fallback_watts))
              or on (instance) group by (instance) (up{job="seeker"})
                * on () group_left max(instance:seeker_site_fallback_watts)
            ),
            "figure", "reserved", "", ""
          )

      # One rule records all of the site's figures, so that no node reads half of them.
      # After a restart, Prometheus can still see a past round's series, which the times leave out.
      - record: site:seeker_round
        expr: |
          sum by (slowdown) (member:seeker_round{figure=""} and timestamp(member:seeker_round) == time())
          or label_replace(count(timestamp(member:seeker_round{slowdown="0"}) == time()) or vector(0), "figure", "offers", "", "")
          or label_replace(sum(member:seeker_round{figure="reserved"}) or vector(0), "figure", "reserved", "", "")
          or label_replace(max(time() - timestamp(up{job="seeker"}) and on (instance) up{job="seeker"} == 1) or vector(0), "figure", "age", "", "")
          or label_replace(sum(instance:seeker_site_fallback_watts), "figure", "fallbacks", "", "")
          or label_replace(min(seeker_site_limit_watts), "figure", "limit", "", "")

      # What the limit is held against. A node that does not answer is taken at its fallback.
      - record: site:seeker_drawn_watts
        expr: |
          sum(
            max by (instance) (seeker_power_cap_drawn_watts{job="seeker"} or on (instance) seeker_node_watts{job="seeker"})
            or on (instance) member:seeker_round{figure="reserved"}
          )

      - alert: SeekerSiteOverLimit
        expr: site:seeker_drawn_watts > on () site:seeker_round{figure="limit"}
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The site draws more than its limit. If every clock is at its slowest, run less work."

      - alert: SeekerSiteHasNoLimit
        expr: count(instance:seeker_site_fallback_watts) unless on () site:seeker_round{figure="limit"} >= 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "seeker_site_limit_watts has no usable value, so every node is held at its fallback or below."

      - alert: SeekerSiteFallbacksDoNotFit
        expr: site:seeker_round{figure="fallbacks"} > on () site:seeker_round{figure="limit"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The nodes' fallback caps add up to more than the limit, so the site could pass it if Prometheus stopped."

      - alert: SeekerSiteNodeNotFollowing
        expr: max by (instance) (member:seeker_round{figure="reserved"}) and on (instance) up{job="seeker"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does not follow the site's limit. Run `journalctl -u seeker-site` and `seeker status` there."
