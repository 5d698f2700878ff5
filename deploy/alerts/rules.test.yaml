# promtool test rules deploy/alerts/rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: a failover is quiet, and an outage is not
    interval: 1m
    input_series:
      - series: drainwell_leader{instance="1"}
        values: 1x9 stale
      - series: drainwell_leader{instance="2"}
        values: 0x10 1x9 0x20
    alert_rule_test:
      - {eval_time: 16m, alertname: DrainwellNoLeader, exp_alerts: []}
      - eval_time: 30m
        alertname: DrainwellNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No Drainwell coordinator is leading, or none is scraped."
              runbook: docs/runbook.md#drainwellnoleader

  - name: a vanished pod fires for an hour, and a drained one never
    interval: 1m
    input_series:
      - series: drainwell_pods_removed_total{namespace="n",kind="StatefulSet",name="a",outcome="vanished",instance="1"}
        values: 0x70 1x100
      - series: drainwell_pods_removed_total{namespace="n",kind="StatefulSet",name="a",outcome="drained",instance="1"}
        values: 0+1x170
    alert_rule_test:
      - {eval_time: 70m, alertname: DrainwellPodRemovedUndrained, exp_alerts: []}
      - eval_time: 72m
        alertname: DrainwellPodRemovedUndrained
        exp_alerts:
          - exp_labels: {namespace: "n", kind: StatefulSet, name: a, outcome: vanished, severity: critical}
            exp_annotations:
              summary: "A pod of n/a went undrained: vanished."
              runbook: docs/runbook.md#drainwellpodremovedundrained
      - {eval_time: 140m, alertname: DrainwellPodRemovedUndrained, exp_alerts: []}

  - name: a pod that a new leader reports before its first scrape fires too
    interval: 1m
    input_series:
      - series: drainwell_pods_removed_total{namespace="n",kind="StatefulSet",name="a",outcome="unknown",instance="2"}
        values: _x70 1x10
    alert_rule_test:
      - eval_time: 72m
        alertname: DrainwellPodRemovedUndrained
        exp_alerts:
          - exp_labels: {namespace: "n", kind: StatefulSet, name: a, outcome: unknown, severity: critical}
            exp_annotations:
              summary: "A pod of n/a went undrained: unknown."
              runbook: docs/runbook.md#drainwellpodremovedundrained

  - name: a blocked drain fires across a change of leader
    interval: 1m
    input_series:
      - series: drainwell_drain_phase{namespace="n",kind="StatefulSet",name="a",phase="Blocked",instance="1"}
        values: 1x19 stale
      - series: drainwell_drain_phase{namespace="n",kind="StatefulSet",name="a",phase="Blocked",instance="2"}
        values: _x20 1x20 0x5
    alert_rule_test:
      - {eval_time: 25m, alertname: DrainwellDrainBlocked, exp_alerts: []}
      - eval_time: 31m
        alertname: DrainwellDrainBlocked
        exp_alerts:
          - exp_labels: {namespace: "n", kind: StatefulSet, name: a, severity: warning}
            exp_annotations:
              summary: "The drain of n/a is blocked."
              runbook: docs/runbook.md#drainwelldrainblocked
      - {eval_time: 43m, alertname: DrainwellDrainBlocked, exp_alerts: []}

  - name: a released pod that stays is stuck, and one in its delay is not
    interval: 1m
    input_series:
      - series: drainwell_pod_leaving{namespace="n",kind="StatefulSet",name="a",pod="a-2",waiting_for="removal"}
        values: 1x40
      - series: drainwell_pod_leaving{namespace="n",kind="StatefulSet",name="a",pod="a-1",waiting_for="delay"}
        values: 1x40
    alert_rule_test:
      - {eval_time: 20m, alertname: DrainwellPodStuck, exp_alerts: []}
      - eval_time: 31m
        alertname: DrainwellPodStuck
        exp_alerts:
          - exp_labels: {namespace: "n", kind: StatefulSet, name: a, pod: a-2, waiting_for: removal, severity: warning}
            exp_annotations:
              summary: "Pod n/a-2 is stuck at removal."
              runbook: docs/runbook.md#drainwellpodstuck

  - name: an invalid workload
    interval: 1m
    input_series:
      - series: drainwell_drain_phase{namespace="n",kind="StatefulSet",name="a",phase="Invalid",instance="1"}
        values: 0x14 1x20
    alert_rule_test:
      - {eval_time: 20m, alertname: DrainwellWorkloadInvalid, exp_alerts: []}
      - eval_time: 26m
        alertname: DrainwellWorkloadInvalid
        exp_alerts:
          - exp_labels: {namespace: "n", kind: StatefulSet, name: a, severity: warning}
            exp_annotations:
              summary: "n/a cannot shrink until its Drainwell keys are mended."
              runbook: docs/runbook.md#drainwellworkloadinvalid

  - name: a forgotten cancel
    interval: 1m
    input_series:
      - series: drainwell_drain_phase{namespace="n",kind="StatefulSet",name="a",phase="Cancelled",instance="1"}
        values: 1x800
    alert_rule_test:
      - {eval_time: 11h, alertname: DrainwellDrainLeftCancelled, exp_alerts: []}
      - eval_time: 13h
        alertname: DrainwellDrainLeftCancelled
        exp_alerts:
          - exp_labels: {namespace: "n", kind: StatefulSet, name: a, severity: info}
            exp_annotations:
              summary: "A cancel has kept surplus pods of n/a for 12 hours."
              runbook: docs/runbook.md#drainwelldrainleftcancelled

  - name: a fight over the size
    interval: 1m
    input_series:
      - series: drainwell_drain_conflict{namespace="n",kind="StatefulSet",name="a"}
        values: 0x19 1x20
    alert_rule_test:
      - {eval_time: 30m, alertname: DrainwellSizeConflict, exp_alerts: []}
      - eval_time: 36m
        alertname: DrainwellSizeConflict
        exp_alerts:
          - exp_labels: {namespace: "n", kind: StatefulSet, name: a, severity: warning}
            exp_annotations:
              summary: "Something keeps overwriting the declared size of n/a."
              runbook: docs/runbook.md#drainwellsizeconflict

  - name: denials fire until they stop
    interval: 1m
    input_series:
      - series: drainwell_injections_total{result="denied"}
        values: 0x9 3x40
      - series: drainwell_injections_total{result="injected"}
        values: 0+1x50
    alert_rule_test:
      - {eval_time: 9m, alertname: DrainwellPodsDenied, exp_alerts: []}
      - eval_time: 11m
        alertname: DrainwellPodsDenied
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Pods are being denied for bad sidecar settings."
              runbook: docs/runbook.md#drainwellpodsdenied
      - {eval_time: 40m, alertname: DrainwellPodsDenied, exp_alerts: []}

  - name: a certificate near its end fires, and a replica that has none yet does not
    interval: 1m
    input_series:
      - series: drainwell_certificate_expiry_timestamp_seconds{instance="1"}
        values: 612000x200
      - series: drainwell_certificate_expiry_timestamp_seconds{instance="2"}
        values: 0x200
    alert_rule_test:
      - {eval_time: 2h, alertname: DrainwellCertificateExpiring, exp_alerts: []}
      - eval_time: 3h10m
        alertname: DrainwellCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The webhooks' certificate expires within a week."
              runbook: docs/runbook.md#drainwellcertificateexpiring

  - name: overload fires, and refusing writes while closed does not
    interval: 1m
    input_series:
      - series: drainwell_sidecar_refused_total{namespace="n",pod="a-0",reason="overloaded"}
        values: 0+5x20
      - series: drainwell_sidecar_refused_total{namespace="n",pod="a-1",reason="closed"}
        values: 0+5x20
    alert_rule_test:
      - {eval_time: 5m, alertname: DrainwellSidecarOverloaded, exp_alerts: []}
      - eval_time: 15m
        alertname: DrainwellSidecarOverloaded
        exp_alerts:
          - exp_labels: {namespace: "n", pod: a-0, severity: warning}
            exp_annotations:
              summary: "The sidecar of n/a-0 is breaking off connections for want of memory or file descriptors."
              runbook: docs/runbook.md#drainwellsidecaroverloaded

  - name: a cut fires at once, and for a while after its pod has gone
    interval: 1m
    input_series:
      - series: drainwell_sidecar_writes_cut_total{namespace="n",pod="a-0",port="9821"}
        values: 0x9 1 1 stale
      - series: drainwell_sidecar_writes_cut_total{namespace="n",pod="a-1",port="9821"}
        values: 0x90
    alert_rule_test:
      - {eval_time: 9m, alertname: DrainwellWritesCut, exp_alerts: []}
      - eval_time: 40m
        alertname: DrainwellWritesCut
        exp_alerts:
          - exp_labels: {namespace: "n", pod: a-0, severity: warning}
            exp_annotations:
              summary: "The sidecar of n/a-0 has cut writes in flight."
              runbook: docs/runbook.md#drainwellwritescut
      - {eval_time: 80m, alertname: DrainwellWritesCut, exp_alerts: []}
