# A Prometheus rule file. For the Prometheus operator, put `groups` under the `spec` of a PrometheusRule.
# The expressions group by workload, so that they name neither the job nor the replica that leads.
groups:
  - name: drainwell
    rules:
      - alert: DrainwellNoLeader
        expr: absent(drainwell_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Drainwell coordinator is leading, or none is scraped.
          runbook: docs/runbook.md#drainwellnoleader

      # A new leader starts new series, and `increase` cannot see what one counted before its first scrape.
      - alert: DrainwellPodRemovedUndrained
        expr: |
          sum by (namespace, kind, name, outcome) (
            increase(drainwell_pods_removed_total{outcome=~"forced|lossy|out-of-time|vanished|unknown"}[1h]) > 0
            or (drainwell_pods_removed_total{outcome=~"forced|lossy|out-of-time|vanished|unknown"} > 0 unless drainwell_pods_removed_total offset 1h)
          )
        labels: {severity: critical}
        annotations:
          summary: "A pod of {{ $labels.namespace }}/{{ $labels.name }} went undrained: {{ $labels.outcome }}."
          runbook: docs/runbook.md#drainwellpodremovedundrained

      - alert: DrainwellDrainBlocked
        expr: max by (namespace, kind, name) (drainwell_drain_phase{phase="Blocked"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The drain of {{ $labels.namespace }}/{{ $labels.name }} is blocked.
          runbook: docs/runbook.md#drainwelldrainblocked

      - alert: DrainwellPodStuck
        expr: max by (namespace, kind, name, pod, waiting_for) (drainwell_pod_leaving{waiting_for=~"claims|closing|seal|removal|reopen"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} is stuck at {{ $labels.waiting_for }}.
          runbook: docs/runbook.md#drainwellpodstuck

      - alert: DrainwellWorkloadInvalid
        expr: max by (namespace, kind, name) (drainwell_drain_phase{phase="Invalid"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} cannot shrink until its Drainwell keys are mended."
          runbook: docs/runbook.md#drainwellworkloadinvalid

      - alert: DrainwellDrainLeftCancelled
        expr: max by (namespace, kind, name) (drainwell_drain_phase{phase="Cancelled"}) == 1
        for: 12h
        labels: {severity: info}
        annotations:
          summary: A cancel has kept surplus pods of {{ $labels.namespace }}/{{ $labels.name }} for 12 hours.
          runbook: docs/runbook.md#drainwelldrainleftcancelled

      - alert: DrainwellSizeConflict
        expr: max by (namespace, kind, name) (drainwell_drain_conflict) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Something keeps overwriting the declared size of {{ $labels.namespace }}/{{ $labels.name }}.
          runbook: docs/runbook.md#drainwellsizeconflict

      # A controller retries a denied pod less and less often, up to about every 17 minutes.
      - alert: DrainwellPodsDenied
        expr: sum(increase(drainwell_injections_total{result="denied"}[20m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Pods are being denied for bad sidecar settings.
          runbook: docs/runbook.md#drainwellpodsdenied

      - alert: DrainwellCertificateExpiring
        expr: min(drainwell_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhooks' certificate expires within a week.
          runbook: docs/runbook.md#drainwellcertificateexpiring

      - alert: DrainwellSidecarOverloaded
        expr: sum by (namespace, pod) (rate(drainwell_sidecar_refused_total{reason="overloaded"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The sidecar of {{ $labels.namespace }}/{{ $labels.pod }} is breaking off connections for want of memory or file descriptors.
          runbook: docs/runbook.md#drainwellsidecaroverloaded

      # A pod may be gone soon after its cut, and `increase` keeps the alert up for an hour all the same.
      - alert: DrainwellWritesCut
        expr: sum by (namespace, pod) (increase(drainwell_sidecar_writes_cut_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: The sidecar of {{ $labels.namespace }}/{{ $labels.pod }} has cut writes in flight.
          runbook: docs/runbook.md#drainwellwritescut
