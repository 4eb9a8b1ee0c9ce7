# An alert about a stream needs that stream to be live, so a replay or a simulation pages nobody.
groups:
  - name: phasorwatch-recording
    rules:
      - record: stream:phasorwatch_frames:rate1m
        expr: sum by (stream) (rate(phasorwatch_frames_total[1m]))
      - record: stream:phasorwatch_data_age:seconds
        expr: time() - max by (stream) (phasorwatch_last_data_timestamp_seconds)
      - record: bus:phasorwatch_bad_frames:ratio_rate10m
        expr: max by (stream, bus) (rate(phasorwatch_bus_bad_frames_total[10m]) / ignoring (bus) group_left phasorwatch_frame_rate_hertz)

  - name: phasorwatch-alerts
    rules:
      - alert: PhasorwatchVoltageSag
        # A deviation of 0.033 is a dip of 10% on one phase.
        expr: >
          sum by (stream) (increase(phasorwatch_events_total{kind="sag"}[2m]) + phasorwatch_open_events{kind="sag"}) > 0
          and on (stream) max_over_time(phasorwatch_deviation_max[2m]) > 0.033
          and on (stream) phasorwatch_replay == 0
        labels: {severity: page}
        annotations: {summary: "Voltage sag on {{ $labels.stream }}"}
      - alert: PhasorwatchFrequency
        expr: >
          sum by (stream) (increase(phasorwatch_events_total{kind="frequency"}[2m]) + phasorwatch_open_events{kind="frequency"}) > 0
          and on (stream) phasorwatch_replay == 0
        labels: {severity: page}
        annotations: {summary: "Frequency disturbance on {{ $labels.stream }}"}
      - alert: PhasorwatchOscillation
        expr: >
          sum by (stream) (increase(phasorwatch_events_total{kind="oscillation"}[2m]) + phasorwatch_open_events{kind="oscillation"}) > 0
          and on (stream) phasorwatch_replay == 0
        labels: {severity: page}
        annotations: {summary: "Poorly damped oscillation on {{ $labels.stream }}"}
      - alert: PhasorwatchIslanding
        expr: >
          sum by (stream) (increase(phasorwatch_events_total{kind="islanding"}[2m]) + phasorwatch_open_events{kind="islanding"}) > 0
          and on (stream) phasorwatch_replay == 0
        labels: {severity: page}
        annotations: {summary: "Islanding on {{ $labels.stream }}"}
      - alert: PhasorwatchAngleLimit
        expr: >
          sum by (stream) (increase(phasorwatch_events_total{kind="angle_limit"}[2m]) + phasorwatch_open_events{kind="angle_limit"}) > 0
          and on (stream) phasorwatch_replay == 0
        labels: {severity: warning}
        annotations: {summary: "An angle is over its limit on {{ $labels.stream }}"}
      - alert: PhasorwatchSilence
        expr: time() - max by (stream) (phasorwatch_last_data_timestamp_seconds) > 30 and on (stream) phasorwatch_replay == 0
        labels: {severity: page}
        annotations: {summary: "No data from {{ $labels.stream }}"}
      - alert: PhasorwatchNoStream
        expr: phasorwatch_healthy == 0 unless on (instance) phasorwatch_replay
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} has had no data since it started"}
      - alert: PhasorwatchDown
        expr: up{job="phasorwatch"} == 0 and on (instance) last_over_time(phasorwatch_replay[1d]) == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} watched live PMUs, and does not answer"}
      - alert: PhasorwatchLag
        expr: phasorwatch_lag_records > 100 and on (instance) phasorwatch_replay == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is falling behind its topic"}
      - alert: PhasorwatchLostConvergence
        expr: >
          max by (stream) (phasorwatch_converged) == 0
          and on (stream) max_over_time(phasorwatch_converged[6h]) == 1
          and on (stream) phasorwatch_replay == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The areas of {{ $labels.stream }} are no longer stable"}
      - alert: PhasorwatchBadPmu
        expr: bus:phasorwatch_bad_frames:ratio_rate10m > 0.05 and on (stream) phasorwatch_replay == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of the frames of {{ $labels.bus }} on {{ $labels.stream }} are bad"}
      - alert: PhasorwatchLosingResults
        expr: >
          sum by (instance) (
            increase(phasorwatch_save_failures_total[10m]) > 5
            or increase(phasorwatch_lost_records_total[10m]) > 0
            or increase(phasorwatch_refused_blocks_total[10m]) > 0
            or increase(phasorwatch_analysis_failures_total[10m]) > 0
          ) and on (instance) phasorwatch_replay == 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot save, has lost records, or an analysis is failing"}
