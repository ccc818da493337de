# Prometheus alert rules for txgate, scraped under the job name "txgate".
# Gateways on one PostgreSQL store report the same queues, so rules about queues
# and transactions drop the instance. Give each store its own job, as txgate-NAME.
groups:
  - name: txgate
    rules:
      - alert: TxgateDown
        expr: up{job=~"txgate.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: Check that it runs, and that the scrape logs in as an admin.

      - alert: TxgateStoreUnavailable
        expr: txgate_store_available == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.instance }} does not answer, so nothing is acknowledged."
          description: Check its disk or its PostgreSQL server. The gateway's log has the error.

      - alert: TxgateStoreFull
        expr: txgate_store_full == 1
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.instance }} is full, so new messages are refused."
          description: Drain or purge queues, free disk space, or raise limits.store.

      - alert: TxgateStoreSlow
        expr: rate(txgate_store_commit_seconds_total[5m]) / rate(txgate_store_commits_total[5m]) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A write of {{ $labels.instance }} takes {{ $value | humanizeDuration }}."
          description: Every reply waits for one. Check the disk or the database.

      - alert: TxgateQueueNearlyFull
        expr: max by (job, queue) (txgate_queue_fill_ratio) >= 0.9
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} is {{ $value | humanizePercentage }} full."
          description: Puts are refused once it is full. Add consumers, or raise its limit.

      - alert: TxgateQueueStuck
        expr: |
          max by (job, queue) (txgate_queue_depth - txgate_queue_delayed) > 0
          and max by (job, queue) (increase(txgate_queue_consumed_total[5m])) == 0
          unless max by (job, queue) (txgate_dead_letters)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} holds {{ $value }} messages, and none is being consumed."
          description: Check its consumers, and the console's refusals.

      - alert: TxgateDeadLetters
        expr: max by (job, queue) (txgate_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} holds {{ $value }} dead letters."
          description: "'txgate queue show {{ $labels.queue }}' gives the reasons. Redrive or purge them."

      - alert: TxgateTransactionPending
        expr: max by (job) (txgate_transaction_oldest_seconds{state="pending"}) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A transaction that began {{ $value | humanizeDuration }} ago still waits for its verdict."
          description: "'txgate tx list --state pending' says whether for a remote or for a coordinator."

      - alert: TxgateRemoteDown
        expr: txgate_remote_down == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the remote {{ $labels.remote }}."
          description: Its messages wait in the store. The console has the latest error.

      - alert: TxgateBridgeDown
        expr: txgate_bridge_down == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not connected to the existing broker."
          description: Devices there get no replies. The console has the latest error.

      - alert: TxgateSecurityRefusals
        expr: sum by (job, code) (rate(txgate_refusals_total{code=~"SECURITY_.*"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} refusals a second have the code {{ $labels.code }}."
          description: The console's refusals name the clients and the rules.
