# Prometheus alert rules. docs/metrics.md lists them, and docs/runbook.md says what to do.
groups:
  - name: zklease
    rules:
      - alert: ZkleaseOperatorDown
        expr: absent(zklease_operator_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No zklease operator is leading.
          description: Declared locks still work. Changes to them, status and the freeing of dead containers' leases wait.
          runbook_url: &runbook https://github.com/zklease/zklease/blob/main/docs/runbook.md

      - alert: ZkleaseZooKeeperUnreachable
        expr: max(zklease_operator_zookeeper_connected) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The zklease operator cannot reach ZooKeeper.
          description: If sidecars cannot either, their leases are lost and no lock is granted.
          runbook_url: *runbook

      - alert: ZkleaseSidecarsDisconnected
        expr: count by (namespace) (zklease_sidecar_zookeeper_connected == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pods in {{ $labels.namespace }} cannot reach ZooKeeper."
          description: They can take no locks. Each sidecar's log has the cause.
          runbook_url: *runbook

      - alert: ZkleaseLeasesLost
        expr: sum by (lock_namespace, lock, cause) (increase(zklease_sidecar_leases_lost_total{cause=~"store|ttl"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Leases on {{ $labels.lock_namespace }}/{{ $labels.lock }} were lost, with the cause {{ $labels.cause }}."
          description: Work was cut short, or went on unprotected.
          runbook_url: *runbook

      - alert: ZkleaseLockNotReady
        expr: max by (lock_namespace, lock) (zklease_operator_lock_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Lock {{ $labels.lock_namespace }}/{{ $labels.lock }} cannot be used."
          description: kubectl describe dlock gives the cause.
          runbook_url: *runbook

      - alert: ZkleaseLockStuck
        expr: |-
          max by (lock_namespace, lock) (zklease_operator_lock_oldest_holder_age_seconds) > 3600
            and max by (lock_namespace, lock) (zklease_operator_lock_waiting) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Lock {{ $labels.lock_namespace }}/{{ $labels.lock }} has been held for over an hour while others wait."
          description: That is normal for a lock that elects a leader, so silence it for those. Otherwise see kubectl zklease status.
          runbook_url: *runbook

      - alert: ZkleaseSuspectHolder
        expr: max by (lock_namespace, lock) (zklease_operator_lock_suspect_holders) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A holder of {{ $labels.lock_namespace }}/{{ $labels.lock }} may be dead."
          description: zklease does not take a lock from a holder that may be alive. If it is dead, use kubectl zklease release.
          runbook_url: *runbook

      - alert: ZkleaseTokensRunningOut
        expr: min(zklease_operator_token_elections_left) < 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Fencing tokens have room for {{ $value }} more ZooKeeper elections."
          description: At none, no lock is granted. Find out why the ensemble keeps electing.
          runbook_url: *runbook
