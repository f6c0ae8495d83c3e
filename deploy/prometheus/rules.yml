# Generated from deploy/generate/rules.py by `make generate`.
groups:
- name: tfmetrics
  rules:
  - record: tfmetrics:input_wait:ratio_rate2m
    expr: sum without (activity) (rate(tfmetrics_time_seconds_total{activity=~"input"}[2m])) / (sum without
      (activity) (rate(tfmetrics_time_seconds_total[2m])) > 0)
  - record: tfmetrics:input_or_python:ratio_rate2m
    expr: sum without (activity) (rate(tfmetrics_time_seconds_total{activity=~"input|python"}[2m])) /
      (sum without (activity) (rate(tfmetrics_time_seconds_total[2m])) > 0)
  - record: tfmetrics:evaluating:ratio_rate2m
    expr: sum without (activity) (rate(tfmetrics_time_seconds_total{activity=~"evaluation"}[2m])) / (sum
      without (activity) (rate(tfmetrics_time_seconds_total[2m])) > 0)
  - record: tfmetrics:steps:rate2m
    expr: rate(tfmetrics_model_steps_total[2m])
  - record: tfmetrics:page:frozen
    expr: 1 + 0 * (tfmetrics_scrape_duration_seconds == tfmetrics_scrape_duration_seconds offset 3m unless
      changes(tfmetrics_scrape_duration_seconds[3m]) > 0) or 0 * tfmetrics_scrape_duration_seconds
  - record: tfmetrics:process:known
    expr: group without (version, tensorflow, python) (tfmetrics_build_info unless ignoring (version,
      tensorflow, python) tfmetrics_delivery_is_last) or (tfmetrics:process:known and on (job, namespace,
      instance) up == 0) or (tfmetrics:process:known and on (job, namespace, instance, process) tfmetrics_process_up
      == 0)
  - record: tfmetrics:process:rank
    expr: (tfmetrics:process:rank and on (job, namespace, run, instance, process, textfile) ((tfmetrics:process:known
      and on (job, namespace, instance) up == 0) or (tfmetrics:process:known and on (job, namespace, instance,
      process) tfmetrics_process_up == 0) or tfmetrics_process_killed or tfmetrics_run_ended{outcome="failure"}))
      or on (job, namespace, run, instance, process, textfile) topk by (job, namespace, run, instance,
      process, textfile) (1, group by (job, namespace, run, instance, rank, process, textfile) (tfmetrics_worker_info
      and on (job, namespace, run, instance, process, textfile) tfmetrics_build_info{rank=""}))
  - record: tfmetrics:run:failed
    expr: (tfmetrics_run_ended{outcome="failure"} unless (last_over_time(tfmetrics_run_ended{outcome="failure"}[1h]
      offset 1h) unless ignoring (how, outcome) changes(tfmetrics_scrape_duration_seconds[1h]) > 0)) *
      on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank or
      (tfmetrics_run_ended{outcome="failure"} unless (last_over_time(tfmetrics_run_ended{outcome="failure"}[1h]
      offset 1h) unless ignoring (how, outcome) changes(tfmetrics_scrape_duration_seconds[1h]) > 0)) unless
      on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
  - record: tfmetrics:call_p99_at_least:seconds
    expr: histogram_quantile(1e-9, (sum by (job, namespace, run, model, version, function, le) (rate(tfmetrics_call_duration_seconds_bucket{run!="",
      le="+Inf"}[5m]) - ignoring (le) group_right () rate(tfmetrics_call_duration_seconds_bucket{run!=""}[5m]))
      or sum by (job, namespace, run, instance, rank, textfile, model, version, function, le) (rate(tfmetrics_call_duration_seconds_bucket{run="",
      le="+Inf"}[5m]) - ignoring (le) group_right () rate(tfmetrics_call_duration_seconds_bucket{run=""}[5m])))
      / ignoring (le) group_left () ((sum by (job, namespace, run, model, version, function) (rate(tfmetrics_call_duration_seconds_bucket{run!="",
      le="+Inf"}[5m])) or sum by (job, namespace, run, instance, rank, textfile, model, version, function)
      (rate(tfmetrics_call_duration_seconds_bucket{run="", le="+Inf"}[5m]))) > 0) <= bool 0.01)
  - record: tfmetrics:request_p99_at_least:seconds
    expr: histogram_quantile(1e-9, (sum by (job, namespace, run, route, le) (rate(tfmetrics_request_duration_seconds_bucket{run!="",
      le="+Inf"}[5m]) - ignoring (le) group_right () rate(tfmetrics_request_duration_seconds_bucket{run!=""}[5m]))
      or sum by (job, namespace, run, instance, rank, textfile, route, le) (rate(tfmetrics_request_duration_seconds_bucket{run="",
      le="+Inf"}[5m]) - ignoring (le) group_right () rate(tfmetrics_request_duration_seconds_bucket{run=""}[5m])))
      / ignoring (le) group_left () ((sum by (job, namespace, run, route) (rate(tfmetrics_request_duration_seconds_bucket{run!="",
      le="+Inf"}[5m])) or sum by (job, namespace, run, instance, rank, textfile, route) (rate(tfmetrics_request_duration_seconds_bucket{run="",
      le="+Inf"}[5m]))) > 0) <= bool 0.01)
  - record: tfmetrics:service_requests:rate3m
    expr: ((sum by (job, namespace, run) (rate(tfmetrics_requests_total{run!=""}[3m])) or sum by (job,
      namespace, run, instance, rank, textfile) (rate(tfmetrics_requests_total{run=""}[3m]))) or 0 * (sum
      by (job, namespace, run) (tfmetrics:page:frozen{run!=""} == 0 unless tfmetrics_delivery_is_last
      == 1) or sum by (job, namespace, run, instance, rank, textfile) (tfmetrics:page:frozen{run=""} ==
      0 unless tfmetrics_delivery_is_last == 1))) and (sum by (job, namespace, run) (tfmetrics:page:frozen{run!=""}
      == 0 unless tfmetrics_delivery_is_last == 1) or sum by (job, namespace, run, instance, rank, textfile)
      (tfmetrics:page:frozen{run=""} == 0 unless tfmetrics_delivery_is_last == 1))
  - record: tfmetrics:service_calls:rate3m
    expr: ((sum by (job, namespace, run) (rate(tfmetrics_calls_total{run!=""}[3m]) and on (job, namespace,
      run, instance, rank, textfile) last_over_time(tfmetrics_requests_total[3m]) or rate(tfmetrics_calls_total{run!=""}[3m])
      and on (model) tfmetrics:call_p99_objective:seconds{model!=""}) or sum by (job, namespace, run,
      instance, rank, textfile) (rate(tfmetrics_calls_total{run=""}[3m]) and on (job, namespace, run,
      instance, rank, textfile) last_over_time(tfmetrics_requests_total[3m]) or rate(tfmetrics_calls_total{run=""}[3m])
      and on (model) tfmetrics:call_p99_objective:seconds{model!=""})) or 0 * (sum by (job, namespace,
      run) (tfmetrics:page:frozen{run!=""} == 0 unless tfmetrics_delivery_is_last == 1) or sum by (job,
      namespace, run, instance, rank, textfile) (tfmetrics:page:frozen{run=""} == 0 unless tfmetrics_delivery_is_last
      == 1))) and (sum by (job, namespace, run) (tfmetrics:page:frozen{run!=""} == 0 unless tfmetrics_delivery_is_last
      == 1) or sum by (job, namespace, run, instance, rank, textfile) (tfmetrics:page:frozen{run=""} ==
      0 unless tfmetrics_delivery_is_last == 1))
  - alert: TensorFlowCallsFailing
    expr: (last_over_time(tfmetrics_finding_active{kind="calls_failing", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="calls_failing", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Calls are failing (calls_failing){{ with
        $labels.subject }}: {{ . }}{{ end }}'
      description: Calls of a model keep raising exceptions.
      runbook_url: docs/findings.md#calls_failing
  - alert: TensorFlowCheckpointBound
    expr: (last_over_time(tfmetrics_finding_active{kind="checkpoint_bound", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="checkpoint_bound", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Too much time in checkpoints (checkpoint_bound){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: The job spends a large share of its time saving checkpoints.
      runbook_url: docs/findings.md#checkpoint_bound
  - alert: TensorFlowColdStart
    expr: (last_over_time(tfmetrics_finding_active{kind="cold_start", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) * on
      (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank or (last_over_time(tfmetrics_finding_active{kind="cold_start",
      severity!="info"}[75s]) unless ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or
      tfmetrics_delivery_is_last == 1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Cold start (cold_start){{ with $labels.subject
        }}: {{ . }}{{ end }}'
      description: Each time a model is loaded, a request has to wait for it to warm up.
      runbook_url: docs/findings.md#cold_start
  - alert: TensorFlowCpuStarved
    expr: (last_over_time(tfmetrics_finding_active{kind="cpu_starved", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="cpu_starved", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) unless
      on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Waiting for CPU (cpu_starved){{ with $labels.subject
        }}: {{ . }}{{ end }}'
      description: A CPU quota or other processes keep the job waiting for a core.
      runbook_url: docs/findings.md#cpu_starved
  - alert: TensorFlowEagerExecution
    expr: (last_over_time(tfmetrics_finding_active{kind="eager_execution", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="eager_execution", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Eager execution (eager_execution){{ with
        $labels.subject }}: {{ . }}{{ end }}'
      description: Steps run eagerly, one op at a time, instead of as a graph.
      runbook_url: docs/findings.md#eager_execution
  - alert: TensorFlowEpochOverhead
    expr: (last_over_time(tfmetrics_finding_active{kind="epoch_overhead", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="epoch_overhead", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Slow restarts between epochs (epoch_overhead){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: The job spends a large share of its time restarting its input pipeline between epochs.
      runbook_url: docs/findings.md#epoch_overhead
  - alert: TensorFlowEvaluationBound
    expr: (last_over_time(tfmetrics_finding_active{kind="evaluation_bound", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="evaluation_bound", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Too much time in evaluation (evaluation_bound){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: The job spends more time evaluating than training.
      runbook_url: docs/findings.md#evaluation_bound
  - alert: TensorFlowEventLoopBlocked
    expr: (last_over_time(tfmetrics_finding_active{kind="event_loop_blocked", severity!="info"}[75s])
      unless ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last
      == 1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="event_loop_blocked", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: The event loop is blocked (event_loop_blocked){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: A handler holds the event loop while other requests wait.
      runbook_url: docs/findings.md#event_loop_blocked
  - alert: TensorFlowFitInLoop
    expr: (last_over_time(tfmetrics_finding_active{kind="fit_in_loop", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="fit_in_loop", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) unless
      on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: fit() called in a loop (fit_in_loop){{ with
        $labels.subject }}: {{ . }}{{ end }}'
      description: The job calls fit() for a few steps at a time, so much of its time goes to setup.
      runbook_url: docs/findings.md#fit_in_loop
  - alert: TensorFlowGpuFault
    expr: (last_over_time(tfmetrics_finding_active{kind="gpu_fault", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) * on
      (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank or (last_over_time(tfmetrics_finding_active{kind="gpu_fault",
      severity!="info"}[75s]) unless ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or
      tfmetrics_delivery_is_last == 1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: GPU fault (gpu_fault){{ with $labels.subject
        }}: {{ . }}{{ end }}'
      description: One of the job's GPUs is unreachable or has reported errors.
      runbook_url: docs/findings.md#gpu_fault
  - alert: TensorFlowGpuThrottled
    expr: (last_over_time(tfmetrics_finding_active{kind="gpu_throttled", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="gpu_throttled", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: GPU throttled (gpu_throttled){{ with $labels.subject
        }}: {{ . }}{{ end }}'
      description: One of the job's GPUs runs at a reduced clock speed because of heat or power.
      runbook_url: docs/findings.md#gpu_throttled
  - alert: TensorFlowGpuUnused
    expr: (last_over_time(tfmetrics_finding_active{kind="gpu_unused", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) * on
      (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank or (last_over_time(tfmetrics_finding_active{kind="gpu_unused",
      severity!="info"}[75s]) unless ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or
      tfmetrics_delivery_is_last == 1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: GPU not used (gpu_unused){{ with $labels.subject
        }}: {{ . }}{{ end }}'
      description: A GPU is available to the job, but nothing runs on it.
      runbook_url: docs/findings.md#gpu_unused
  - alert: TensorFlowGraphGrowth
    expr: (last_over_time(tfmetrics_finding_active{kind="graph_growth", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="graph_growth", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Graph keeps growing (graph_growth){{ with
        $labels.subject }}: {{ . }}{{ end }}'
      description: A Session's graph gains ops at each step, so that each run is slower than the last.
      runbook_url: docs/findings.md#graph_growth
  - alert: TensorFlowHotSpot
    expr: (last_over_time(tfmetrics_finding_active{kind="hot_spot", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) * on
      (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank or (last_over_time(tfmetrics_finding_active{kind="hot_spot",
      severity!="info"}[75s]) unless ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or
      tfmetrics_delivery_is_last == 1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Hot spot in the model (hot_spot){{ with
        $labels.subject }}: {{ . }}{{ end }}'
      description: A profile shows that most of a step is spent on a problem with a known fix.
      runbook_url: docs/findings.md#hot_spot
  - alert: TensorFlowInputBound
    expr: (last_over_time(tfmetrics_finding_active{kind="input_bound", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="input_bound", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) unless
      on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Waiting for input (input_bound){{ with $labels.subject
        }}: {{ . }}{{ end }}'
      description: The job spends a large share of its time waiting for input.
      runbook_url: docs/findings.md#input_bound
  - alert: TensorFlowInputRanOut
    expr: (last_over_time(tfmetrics_finding_active{kind="input_ran_out", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="input_ran_out", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Input ran out (input_ran_out){{ with $labels.subject
        }}: {{ . }}{{ end }}'
      description: Epochs end long before steps_per_epoch, so the model trains less than intended.
      runbook_url: docs/findings.md#input_ran_out
  - alert: TensorFlowLoadingInLoop
    expr: (last_over_time(tfmetrics_finding_active{kind="loading_in_loop", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="loading_in_loop", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Model reloaded repeatedly (loading_in_loop){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: The job reloads the same model for every call, or every few calls.
      runbook_url: docs/findings.md#loading_in_loop
  - alert: TensorFlowLossNotFinite
    expr: (last_over_time(tfmetrics_finding_active{kind="loss_not_finite", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="loss_not_finite", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Loss is NaN or infinite (loss_not_finite){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: The training loss is NaN or infinite.
      runbook_url: docs/findings.md#loss_not_finite
  - alert: TensorFlowMemoryGrowth
    expr: (last_over_time(tfmetrics_finding_active{kind="memory_growth", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="memory_growth", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Memory keeps growing (memory_growth){{ with
        $labels.subject }}: {{ . }}{{ end }}'
      description: The job's memory keeps growing towards its limit.
      runbook_url: docs/findings.md#memory_growth
  - alert: TensorFlowNotLearning
    expr: (last_over_time(tfmetrics_finding_active{kind="not_learning", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="not_learning", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Loss is not changing (not_learning){{ with
        $labels.subject }}: {{ . }}{{ end }}'
      description: The training loss has had the same value since the first step.
      runbook_url: docs/findings.md#not_learning
  - alert: TensorFlowPredictInLoop
    expr: (last_over_time(tfmetrics_finding_active{kind="predict_in_loop", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="predict_in_loop", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: predict() called in a loop (predict_in_loop){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: The job calls predict() on little data at a time, so much of its time goes to setup.
      runbook_url: docs/findings.md#predict_in_loop
  - alert: TensorFlowPythonBound
    expr: (last_over_time(tfmetrics_finding_active{kind="python_bound", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="python_bound", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Too much time in Python (python_bound){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: Python code between steps, or in requests, takes a large share of the time.
      runbook_url: docs/findings.md#python_bound
  - alert: TensorFlowRecompiling
    expr: (last_over_time(tfmetrics_finding_active{kind="recompiling", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="recompiling", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) unless
      on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Repeated XLA compilation (recompiling){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: XLA keeps recompiling a function, which takes a large share of the time.
      runbook_url: docs/findings.md#recompiling
  - alert: TensorFlowRequestsFailing
    expr: (last_over_time(tfmetrics_finding_active{kind="requests_failing", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="requests_failing", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Requests are failing (requests_failing){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: A route keeps answering with server errors.
      runbook_url: docs/findings.md#requests_failing
  - alert: TensorFlowRetracing
    expr: (last_over_time(tfmetrics_finding_active{kind="retracing", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) * on
      (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank or (last_over_time(tfmetrics_finding_active{kind="retracing",
      severity!="info"}[75s]) unless ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or
      tfmetrics_delivery_is_last == 1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Repeated retracing (retracing){{ with $labels.subject
        }}: {{ . }}{{ end }}'
      description: A tf.function keeps being retraced, which takes a large share of the time.
      runbook_url: docs/findings.md#retracing
  - alert: TensorFlowSaturated
    expr: (last_over_time(tfmetrics_finding_active{kind="saturated", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) * on
      (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank or (last_over_time(tfmetrics_finding_active{kind="saturated",
      severity!="info"}[75s]) unless ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or
      tfmetrics_delivery_is_last == 1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: The service is overloaded (saturated){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: Requests arrive faster than they are served, and wait for their turn.
      runbook_url: docs/findings.md#saturated
  - alert: TensorFlowSlowing
    expr: (last_over_time(tfmetrics_finding_active{kind="slowing", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) * on
      (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank or (last_over_time(tfmetrics_finding_active{kind="slowing",
      severity!="info"}[75s]) unless ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or
      tfmetrics_delivery_is_last == 1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Slower than before (slowing){{ with $labels.subject
        }}: {{ . }}{{ end }}'
      description: Steps, calls or requests take longer than they did earlier in the run.
      runbook_url: docs/findings.md#slowing
  - alert: TensorFlowSmallBatches
    expr: (last_over_time(tfmetrics_finding_active{kind="small_batches", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="small_batches", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Batches are too small (small_batches){{
        with $labels.subject }}: {{ . }}{{ end }}'
      description: Steps or calls carry so few samples that batching them would be several times faster.
      runbook_url: docs/findings.md#small_batches
  - alert: TensorFlowStalled
    expr: (last_over_time(tfmetrics_finding_active{kind="stalled", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) * on
      (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank or (last_over_time(tfmetrics_finding_active{kind="stalled",
      severity!="info"}[75s]) unless ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or
      tfmetrics_delivery_is_last == 1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Stalled (stalled){{ with $labels.subject
        }}: {{ . }}{{ end }}'
      description: The job has stopped making progress.
      runbook_url: docs/findings.md#stalled
  - alert: TensorFlowTooManyThreads
    expr: (last_over_time(tfmetrics_finding_active{kind="too_many_threads", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or (last_over_time(tfmetrics_finding_active{kind="too_many_threads", severity!="info"}[75s]) unless
      ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last ==
      1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Too many threads (too_many_threads){{ with
        $labels.subject }}: {{ . }}{{ end }}'
      description: TensorFlow's thread pools are sized for far more cores than the job may use.
      runbook_url: docs/findings.md#too_many_threads
  - alert: TensorFlowWaitBound
    expr: (last_over_time(tfmetrics_finding_active{kind="wait_bound", severity!="info"}[75s]) unless ignoring
      (kind, severity, subject) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) * on
      (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank or (last_over_time(tfmetrics_finding_active{kind="wait_bound",
      severity!="info"}[75s]) unless ignoring (kind, severity, subject) (tfmetrics:page:frozen == 1 or
      tfmetrics_delivery_is_last == 1)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Requests are waiting (wait_bound){{ with
        $labels.subject }}: {{ . }}{{ end }}'
      description: Most of a request is a wait, such as for a store, a lock or a batch to fill.
      runbook_url: docs/findings.md#wait_bound
  - alert: TensorFlowJobLost
    expr: ((tfmetrics_delivery_is_last == 0 and tfmetrics:page:frozen == 1 unless tfmetrics_scrape_duration_seconds
      == last_over_time(tfmetrics_scrape_duration_seconds[1h] offset 1h)) or (tfmetrics_process_killed
      and tfmetrics_process_killed offset 1m unless last_over_time(tfmetrics_process_killed[5m] offset
      1h))) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or ((tfmetrics_delivery_is_last == 0 and tfmetrics:page:frozen == 1 unless tfmetrics_scrape_duration_seconds
      == last_over_time(tfmetrics_scrape_duration_seconds[1h] offset 1h)) or (tfmetrics_process_killed
      and tfmetrics_process_killed offset 1m unless last_over_time(tfmetrics_process_killed[5m] offset
      1h))) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 30s
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Job was killed or stopped reporting'
      description: The process stopped sending metrics without reporting an exit. Check the scheduler
        or dmesg for an out-of-memory kill, a preemption or a lost machine.
      runbook_url: docs/runbook.md#tensorflowjoblost
  - alert: TensorFlowJobFailed
    expr: last_over_time(tfmetrics:run:failed[5m])
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Job failed ({{ $labels.how }})'
      description: The process ended with an exception, a non-zero exit status or SIGTERM. Its report
        and the end of its log give the cause.
      runbook_url: docs/runbook.md#tensorflowjobfailed
  - alert: TensorFlowStraggler
    expr: (group without (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="straggler",
      severity="warning"}[75s])) or (((tfmetrics:input_or_python:ratio_rate2m and ignoring (phase) (tfmetrics:steps:rate2m{phase="train",
      run!=""} > 0)) - on (job, namespace, run) group_left () min by (job, namespace, run) (tfmetrics:input_or_python:ratio_rate2m
      and ignoring (phase) (tfmetrics:steps:rate2m{phase="train", run!=""} > 0)) > 0.2 or group without
      (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="cpu_starved", severity!="info"}[75s]))
      and ignoring (phase) (tfmetrics:steps:rate2m{phase="train", run!=""} > 0) and on (job, namespace,
      run) ((tfmetrics:steps:rate2m{phase="train", run!=""} > 0) unless ignoring (phase) group without
      (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="cpu_starved", severity!="info"}[75s]))))
      unless group without (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="straggler",
      severity="info"}[75s])))) * on (job, namespace, run, instance, process, textfile) group_left (rank)
      tfmetrics:process:rank or (group without (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="straggler",
      severity="warning"}[75s])) or (((tfmetrics:input_or_python:ratio_rate2m and ignoring (phase) (tfmetrics:steps:rate2m{phase="train",
      run!=""} > 0)) - on (job, namespace, run) group_left () min by (job, namespace, run) (tfmetrics:input_or_python:ratio_rate2m
      and ignoring (phase) (tfmetrics:steps:rate2m{phase="train", run!=""} > 0)) > 0.2 or group without
      (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="cpu_starved", severity!="info"}[75s]))
      and ignoring (phase) (tfmetrics:steps:rate2m{phase="train", run!=""} > 0) and on (job, namespace,
      run) ((tfmetrics:steps:rate2m{phase="train", run!=""} > 0) unless ignoring (phase) group without
      (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="cpu_starved", severity!="info"}[75s]))))
      unless group without (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="straggler",
      severity="info"}[75s])))) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Slower than the other workers (straggler)'
      description: This worker lags behind the other workers of its run, or makes them wait. Compare them
        in the Workers table of the Fleet dashboard.
      runbook_url: docs/runbook.md#tensorflowstraggler
  - alert: TensorFlowStraggler
    expr: ((group without (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="straggler",
      severity="critical"}[75s])) or ((((tfmetrics:process:known and on (job, namespace, instance) up
      == 0) or (tfmetrics:process:known and on (job, namespace, instance, process) tfmetrics_process_up
      == 0) or (tfmetrics:input_or_python:ratio_rate2m and ignoring (phase) (tfmetrics_model_steps_total{phase="train",
      run!=""} and ignoring (phase) tfmetrics_scrape_duration_seconds)) - on (job, namespace, run) group_left
      () min by (job, namespace, run) (tfmetrics:input_or_python:ratio_rate2m and ignoring (phase) (tfmetrics_model_steps_total{phase="train",
      run!=""} and ignoring (phase) tfmetrics_scrape_duration_seconds)) > 0.2) and on (job, namespace,
      run) (group without (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="stalled",
      severity!="info", run!=""}[75s])) unless on (job, namespace, run) ((tfmetrics_model_steps_total{phase="train",
      run!=""} and ignoring (phase) tfmetrics_scrape_duration_seconds) unless ignoring (phase) group without
      (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="stalled", severity!="info",
      run!=""}[75s]))))) unless group without (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="straggler",
      severity="info"}[75s])))) unless on (job, namespace, run, instance, process, textfile) (tfmetrics_process_killed
      or tfmetrics_run_ended{outcome="failure"})) * on (job, namespace, run, instance, process, textfile)
      group_left (rank) tfmetrics:process:rank or ((group without (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="straggler",
      severity="critical"}[75s])) or ((((tfmetrics:process:known and on (job, namespace, instance) up
      == 0) or (tfmetrics:process:known and on (job, namespace, instance, process) tfmetrics_process_up
      == 0) or (tfmetrics:input_or_python:ratio_rate2m and ignoring (phase) (tfmetrics_model_steps_total{phase="train",
      run!=""} and ignoring (phase) tfmetrics_scrape_duration_seconds)) - on (job, namespace, run) group_left
      () min by (job, namespace, run) (tfmetrics:input_or_python:ratio_rate2m and ignoring (phase) (tfmetrics_model_steps_total{phase="train",
      run!=""} and ignoring (phase) tfmetrics_scrape_duration_seconds)) > 0.2) and on (job, namespace,
      run) (group without (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="stalled",
      severity!="info", run!=""}[75s])) unless on (job, namespace, run) ((tfmetrics_model_steps_total{phase="train",
      run!=""} and ignoring (phase) tfmetrics_scrape_duration_seconds) unless ignoring (phase) group without
      (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="stalled", severity!="info",
      run!=""}[75s]))))) unless group without (kind, severity, subject) (last_over_time(tfmetrics_finding_active{kind="straggler",
      severity="info"}[75s])))) unless on (job, namespace, run, instance, process, textfile) (tfmetrics_process_killed
      or tfmetrics_run_ended{outcome="failure"})) unless on (job, namespace, run, instance, process, textfile)
      tfmetrics:process:rank
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Stalling the other workers (straggler)'
      description: The other workers of the run have stalled, and this one is unreachable or stuck outside
        its step. Check its log and its machine.
      runbook_url: docs/runbook.md#tensorflowstraggler
  - alert: TfmetricsDown
    expr: ((tfmetrics:process:known{job="tensorflow"} and on (job, namespace, instance) up == 0) or on
      (job, namespace, instance) up{job="tensorflow"} == 0 or ((tfmetrics:process:known and on (job, namespace,
      instance, process) tfmetrics_process_up == 0) or on (job, namespace, instance, process) tfmetrics_process_up
      == 0)) * on (job, namespace, run, instance, process, textfile) group_left (rank) tfmetrics:process:rank
      or ((tfmetrics:process:known{job="tensorflow"} and on (job, namespace, instance) up == 0) or on
      (job, namespace, instance) up{job="tensorflow"} == 0 or ((tfmetrics:process:known and on (job, namespace,
      instance, process) tfmetrics_process_up == 0) or on (job, namespace, instance, process) tfmetrics_process_up
      == 0)) unless on (job, namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 3m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Not answering scrapes'
      description: Scrapes have failed for 3 minutes. The job has ended, is unreachable, or is stuck in
        a call that holds the GIL.
      runbook_url: docs/runbook.md#tfmetricsdown
  - alert: TfmetricsCannotRead
    expr: (tfmetrics_source_up{source="registry"} == 0 unless ignoring (source) (tfmetrics:page:frozen
      == 1 or tfmetrics_delivery_is_last == 1)) * on (job, namespace, run, instance, process, textfile)
      group_left (rank) tfmetrics:process:rank or (tfmetrics_source_up{source="registry"} == 0 unless
      ignoring (source) (tfmetrics:page:frozen == 1 or tfmetrics_delivery_is_last == 1)) unless on (job,
      namespace, run, instance, process, textfile) tfmetrics:process:rank
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Cannot read TensorFlow''s metrics'
      description: The job has not imported TensorFlow, or its TensorFlow build is not supported. Run
        `tfmetrics doctor` in the job's environment.
      runbook_url: docs/runbook.md#tfmetricscannotread
  - alert: TensorFlowRequestsSlow
    expr: (tfmetrics:request_p99_at_least:seconds - on (run, route) group_left () min by (run, route)
      (tfmetrics:request_p99_objective:seconds{run!="", route!=""}) or tfmetrics:request_p99_at_least:seconds
      - on (route) group_left () min by (route) (tfmetrics:request_p99_objective:seconds{run="", route!=""})
      or tfmetrics:request_p99_at_least:seconds - on (run) group_left () min by (run) (tfmetrics:request_p99_objective:seconds{run!="",
      route=""}) or tfmetrics:request_p99_at_least:seconds - on () group_left () min by () (tfmetrics:request_p99_objective:seconds{run="",
      route=""})) > 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Requests{{ with $labels.route }} to {{ .
        }}{{ end }} exceed their latency objective'
      description: For 10 minutes, more than 1% of this route's requests over all workers have taken longer
        than its objective. See the Inference dashboard.
      runbook_url: docs/runbook.md#tensorflowrequestsslow
  - alert: TensorFlowCallsSlow
    expr: tfmetrics:call_p99_at_least:seconds > on (model) group_left () min by (model) (tfmetrics:call_p99_objective:seconds)
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Calls to {{ $labels.model }}{{ with $labels.version
        }}/{{ . }}{{ end }}{{ if and $labels.model $labels.function }}.{{ end }}{{ $labels.function }}
        exceed their latency objective'
      description: For 10 minutes, more than 1% of this function's calls over all workers have taken longer
        than the model's objective. See the Inference dashboard.
      runbook_url: docs/runbook.md#tensorflowcallsslow
  - alert: TensorFlowTrafficLost
    expr: tfmetrics:service_requests:rate3m < 0.1 * max_over_time((min_over_time(tfmetrics:service_requests:rate3m[30m])
      >= 0.1 and tfmetrics:service_requests:rate3m offset 30m)[1h:1m]) or tfmetrics:service_calls:rate3m
      == 0 and max_over_time((min_over_time(tfmetrics:service_calls:rate3m[30m]) >= 0.1 and tfmetrics:service_calls:rate3m
      offset 30m)[1h:1m])
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Service has lost its traffic'
      description: The service is running, but its requests have fallen by more than 90%, or its model
        is no longer called. Check its clients, its load balancer and its readiness probe.
      runbook_url: docs/runbook.md#tensorflowtrafficlost
  - alert: TensorFlowWorkersDying
    expr: (sum by (job, namespace, run) (changes(tfmetrics_worker_exits_total{run!="", cause=~"failed|killed"}[15m]
      offset 2m) - resets(tfmetrics_worker_exits_total{run!="", cause=~"failed|killed"}[15m] offset 2m)
      and tfmetrics_worker_exits_total{run!="", cause=~"failed|killed"}) or sum by (job, namespace, run,
      instance, rank, textfile) (changes(tfmetrics_worker_exits_total{run="", cause=~"failed|killed"}[15m]
      offset 2m) - resets(tfmetrics_worker_exits_total{run="", cause=~"failed|killed"}[15m] offset 2m)
      and tfmetrics_worker_exits_total{run="", cause=~"failed|killed"})) >= 3
    for: 0s
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.run }}{{ if and $labels.run $labels.instance }} on {{ end }}{{ $labels.instance
        }}{{ if $labels.rank }}, {{ if match "^[0-9]+$" $labels.rank }}worker {{ end }}{{ reReplaceAll
        "-([0-9]+)$" " $1" $labels.rank }}{{ else if $labels.process }}, process {{ $labels.process }}{{
        end }}{{ with $labels.textfile }} ({{ . }}){{ end }}: Workers keep dying'
      description: Workers have failed or been killed at least 3 times in 15 minutes. Check the server's
        log for exceptions and timeouts, and dmesg for out-of-memory kills.
      runbook_url: docs/runbook.md#tensorflowworkersdying
