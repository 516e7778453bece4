# For promtool test rules. Each case lists every alert that fires, so it also shows that the others do not.
rule_files: [../../../charts/zklease/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster, with a blip, a forced release and a long but lonely holder
    interval: 1m
    input_series:
      - {series: 'zklease_operator_leader{pod="a"}', values: 1x10 0x20}
      - {series: 'zklease_operator_leader{pod="b"}', values: 0x12 1x18}
      - {series: zklease_operator_zookeeper_connected, values: 1x28 0 1}
      - {series: zklease_operator_token_elections_left, values: 8000x30}
      - {series: 'zklease_operator_lock_ready{lock="db"}', values: 0x3 1x27}
      - {series: 'zklease_operator_lock_oldest_holder_age_seconds{lock="db"}', values: 7200+60x30}
      - {series: 'zklease_operator_lock_waiting{lock="db"}', values: 0x30}
      - {series: 'zklease_operator_lock_suspect_holders{lock="db"}', values: 0x30}
      - {series: 'zklease_sidecar_zookeeper_connected{namespace="shop"}', values: 1x20 0 0 1x8}
      - {series: 'zklease_sidecar_leases_lost_total{lock="db", cause="revocation"}', values: 0x25 1x5}
    promql_expr_test:
      - {expr: 'count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[30m]))', eval_time: 30m, exp_samples: []}

  - name: standbys alone
    interval: 1m
    input_series:
      - {series: zklease_operator_leader, values: 0x30}
    promql_expr_test:
      - expr: &firing count by (alertname, lock) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="ZkleaseOperatorDown"}', value: 1}]

  - name: an outage of ZooKeeper
    interval: 1m
    input_series:
      - {series: zklease_operator_leader, values: 1x30}
      - {series: zklease_operator_zookeeper_connected, values: 1x22 0x8}
      - {series: 'zklease_sidecar_zookeeper_connected{namespace="shop"}', values: 1x22 0x8}
      - {series: 'zklease_sidecar_leases_lost_total{lock="db", cause="store"}', values: 0x22 1x8}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="ZkleaseZooKeeperUnreachable"}', value: 1}
          - {labels: '{alertname="ZkleaseSidecarsDisconnected"}', value: 1}
          - {labels: '{alertname="ZkleaseLeasesLost", lock="db"}', value: 1}

  - name: locks in trouble
    interval: 1m
    input_series:
      - {series: zklease_operator_leader, values: 1x30}
      - {series: zklease_operator_token_elections_left, values: 999x30}
      - {series: 'zklease_operator_lock_ready{lock="clash"}', values: 0x30}
      - {series: 'zklease_operator_lock_oldest_holder_age_seconds{lock="db"}', values: 3600+60x30}
      - {series: 'zklease_operator_lock_waiting{lock="db"}', values: 2x30}
      - {series: 'zklease_operator_lock_suspect_holders{lock="db"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="ZkleaseTokensRunningOut"}', value: 1}
          - {labels: '{alertname="ZkleaseLockNotReady", lock="clash"}', value: 1}
          - {labels: '{alertname="ZkleaseLockStuck", lock="db"}', value: 1}
          - {labels: '{alertname="ZkleaseSuspectHolder", lock="db"}', value: 1}
