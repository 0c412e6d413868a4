# Alert rules for Prometheus. See docs/guides/monitoring.md.
groups:
  - name: postern
    rules:
      - alert: PosternDown
        expr: postern_problems{kind="down"} > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The service is not running, or a supervisor was killed. Run `postern status --check`."

      - alert: PosternNotScraped
        expr: up{job="postern"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The machine, its listener or its supervisor does not answer."

      - alert: PosternNotRecording
        expr: postern_log_recording == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The audit log cannot be written, so calls are refused. Run `postern doctor`."

      - alert: PosternLogUnwell
        expr: postern_log_state{state!="ok"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The audit log needs attention. Run `postern doctor`."

      - alert: PosternLogGap
        expr: increase(postern_log_gaps_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Records may be missing. Run `postern audit verify`."

      - alert: PosternForwardingBehind
        expr: postern_forward_lag_seconds > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A collector lacks records that are over 5 minutes old. `postern status` says why."

      - alert: PosternForwardingLoss
        expr: >-
          increase(postern_forward_pruned_total[1h]) > 0 or increase(postern_forward_rejected_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "A collector will never get some records. Export them, if the machine still has them."

      - alert: PosternApprovalWaiting
        expr: postern_pending_approval_age_seconds > 600
        labels: { severity: warning }
        annotations:
          summary: "A request has waited for 10 minutes. Run `postern pending`."

      - alert: PosternNeedsPerson
        expr: postern_problems{kind=~"policy|collector|broker|server|pin|hook"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "`postern status --check` says what is wrong."

      - alert: PosternManyRefusals
        expr: increase(postern_calls_total{status="denied"}[10m]) > 50
        labels: { severity: warning }
        annotations:
          summary: "Over 50 calls were denied in 10 minutes. Run `postern audit tail --status denied`."

      - alert: PosternCallsFailing
        expr: >-
          sum without (status) (increase(postern_calls_total{status=~"failed|timeout|unknown"}[10m]))
          > 5 + 0.2 * sum without (status) (increase(postern_calls_total[10m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over a fifth of the calls fail or time out. Run `postern audit stats`."
