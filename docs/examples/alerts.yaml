# Prometheus rules for toolcrib. Every node of a cluster reports the same totals, hence each max.
groups:
  - name: toolcrib
    rules:
      - alert: ToolcribServerGivesNoTools
        expr: max by (tenant, server) (increase(toolcrib_servers_dropped_total[15m])) > 0
        annotations:
          summary: Runs go on without {{ $labels.server }}. See 'toolcrib mcp test {{ $labels.server }}'.

      - alert: ToolcribToolFails
        expr: |
          max by (tenant, server, tool) (sum without (outcome) (rate(toolcrib_calls_total{outcome=~"error|unknown"}[15m])))
            / max by (tenant, server, tool) (sum without (outcome) (rate(toolcrib_calls_total[15m]))) > 0.5
        for: 10m
        annotations:
          summary: Most calls of a tool fail. See 'toolcrib mcp usage {{ $labels.server }}'.

      - alert: ToolcribCredentialsRefused
        expr: max by (tenant) (increase(toolcrib_redemptions_refused_total[15m])) > 0
        annotations:
          summary: An attempt's credentials were asked for in vain. See 'toolcrib audit ledger'.

      - alert: ToolcribRefreshFails
        expr: max by (tenant, connection) (increase(toolcrib_refreshes_failed_total[15m])) > 0
        annotations:
          summary: The token of {{ $labels.connection }} could not be refreshed. See 'toolcrib connection list'.

      - alert: ToolcribRunsWait
        expr: max by (tenant, pool) (toolcrib_runs{state="queued"}) > 0 and max by (tenant, pool) (toolcrib_runs{state="running"}) == 0
        for: 5m
        annotations:
          summary: No runner takes the runs of the {{ $labels.pool }} pool.
