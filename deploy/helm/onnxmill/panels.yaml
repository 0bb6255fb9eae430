# The panels of the dashboard. Each query has its legend, and {} stands for the release's own series.
- title: Calls, by outcome
  unit: ops
  queries:
    "{{outcome}}": sum by (outcome) (rate(onnxmill_jobs_total{}[5m]))
- title: Workers and queue
  unit: short
  queries:
    workers: sum(onnxmill_workers{})
    busy: sum(onnxmill_workers_busy{})
    waiting: sum(onnxmill_queue_depth{})
- title: Time, at the 95th percentile
  unit: s
  queries:
    a whole job: histogram_quantile(0.95, sum by (le) (rate(onnxmill_job_seconds_bucket{}[5m])))
    its wait: histogram_quantile(0.95, sum by (le) (rate(onnxmill_queue_wait_seconds_bucket{}[5m])))
- title: The oldest running job
  unit: s
  queries:
    "{{pod}}": max by (pod) (onnxmill_oldest_job_seconds{})
- title: Transfers
  unit: Bps
  queries:
    received: sum(rate(onnxmill_received_bytes_total{}[5m]))
    sent: sum(rate(onnxmill_sent_bytes_total{}[5m]))
- title: Scratch space in use
  unit: percentunit
  queries:
    "{{pod}}": onnxmill_scratch_reserved_bytes{} / onnxmill_scratch_budget_bytes{}
