# promtool test rules rules_test.yml
# Each case gives a live stream and a replay the same data. Only the live one may alert.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: a deep sag pages and a shallow one does not
    interval: 1m
    input_series:
      - {series: 'phasorwatch_replay{instance="live", stream="live"}', values: 0x60}
      - {series: 'phasorwatch_replay{instance="replay", stream="replay"}', values: 1x60}
      - {series: 'phasorwatch_events_total{instance="live", stream="live", kind="sag"}', values: 0x4 1x9 2x9}
      - {series: 'phasorwatch_events_total{instance="replay", stream="replay", kind="sag"}', values: 0x4 1x9 2x9}
      - {series: 'phasorwatch_open_events{instance="live", stream="live", kind="sag"}', values: 0x30}
      - {series: 'phasorwatch_open_events{instance="replay", stream="replay", kind="sag"}', values: 0x30}
      - {series: 'phasorwatch_deviation_max{instance="live", stream="live"}', values: 0x4 0.2 0x8 0.01 0x9}
      - {series: 'phasorwatch_deviation_max{instance="replay", stream="replay"}', values: 0x4 0.2 0x8 0.01 0x9}
    alert_rule_test:
      - eval_time: 4m
        alertname: PhasorwatchVoltageSag
        exp_alerts: []
      - eval_time: 5m
        alertname: PhasorwatchVoltageSag
        exp_alerts:
          - exp_labels: {severity: page, stream: live}
            exp_annotations: {summary: "Voltage sag on live"}
      - eval_time: 15m
        alertname: PhasorwatchVoltageSag
        exp_alerts: []

  - name: silence
    interval: 1m
    input_series:
      - {series: 'phasorwatch_replay{instance="live", stream="live"}', values: 0x60}
      - {series: 'phasorwatch_replay{instance="replay", stream="replay"}', values: 1x60}
      - {series: 'phasorwatch_last_data_timestamp_seconds{instance="live", stream="live"}', values: 0+60x5 300x10}
      - {series: 'phasorwatch_last_data_timestamp_seconds{instance="replay", stream="replay"}', values: 0+60x5 300x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: PhasorwatchSilence
        exp_alerts: []
      - eval_time: 7m
        alertname: PhasorwatchSilence
        exp_alerts:
          - exp_labels: {severity: page, stream: live}
            exp_annotations: {summary: "No data from live"}

  - name: a monitor that never had data
    interval: 1m
    input_series:
      - {series: 'phasorwatch_replay{instance="live", stream="live"}', values: 0x60}
      - {series: 'phasorwatch_replay{instance="replay", stream="replay"}', values: 1x60}
      - {series: 'phasorwatch_healthy{instance="live", stream="live"}', values: 0x10}
      - {series: 'phasorwatch_healthy{instance="replay", stream="replay"}', values: 0x10}
      - {series: 'phasorwatch_healthy{instance="new", stream="new"}', values: 0x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: PhasorwatchNoStream
        exp_alerts:
          - exp_labels: {severity: page, instance: new, stream: new}
            exp_annotations: {summary: "new has had no data since it started"}

  - name: a monitor that is down
    interval: 1m
    input_series:
      - {series: 'phasorwatch_replay{instance="live", stream="live"}', values: 0x60}
      - {series: 'phasorwatch_replay{instance="replay", stream="replay"}', values: 1x60}
      - {series: 'up{job="phasorwatch", instance="live"}', values: 1x4 0x9}
      - {series: 'up{job="phasorwatch", instance="replay"}', values: 1x4 0x9}
    alert_rule_test:
      - eval_time: 4m
        alertname: PhasorwatchDown
        exp_alerts: []
      - eval_time: 8m
        alertname: PhasorwatchDown
        exp_alerts:
          - exp_labels: {severity: page, instance: live, job: phasorwatch}
            exp_annotations: {summary: "live watched live PMUs, and does not answer"}

  - name: lag
    interval: 1m
    input_series:
      - {series: 'phasorwatch_replay{instance="live", stream="live"}', values: 0x60}
      - {series: 'phasorwatch_replay{instance="replay", stream="replay"}', values: 1x60}
      - {series: 'phasorwatch_lag_records{instance="live", stream="live"}', values: 0x4 500x10}
      - {series: 'phasorwatch_lag_records{instance="replay", stream="replay"}', values: 0x4 500x10}
    alert_rule_test:
      - eval_time: 7m
        alertname: PhasorwatchLag
        exp_alerts: []
      - eval_time: 12m
        alertname: PhasorwatchLag
        exp_alerts:
          - exp_labels: {severity: warning, instance: live, stream: live}
            exp_annotations: {summary: "live is falling behind its topic"}

  - name: convergence that is lost, and not one that is yet to come
    interval: 1m
    input_series:
      - {series: 'phasorwatch_replay{instance="live", stream="live"}', values: 0x60}
      - {series: 'phasorwatch_replay{instance="replay", stream="replay"}', values: 1x60}
      - {series: 'phasorwatch_converged{instance="live", stream="live"}', values: 0x19 1x4 0x30}
      - {series: 'phasorwatch_converged{instance="replay", stream="replay"}', values: 0x19 1x4 0x30}
    alert_rule_test:
      - eval_time: 19m
        alertname: PhasorwatchLostConvergence
        exp_alerts: []
      - eval_time: 30m
        alertname: PhasorwatchLostConvergence
        exp_alerts: []
      - eval_time: 45m
        alertname: PhasorwatchLostConvergence
        exp_alerts:
          - exp_labels: {severity: warning, stream: live}
            exp_annotations: {summary: "The areas of live are no longer stable"}

  - name: a bad PMU
    interval: 1m
    input_series:
      - {series: 'phasorwatch_replay{instance="live", stream="live"}', values: 0x60}
      - {series: 'phasorwatch_replay{instance="replay", stream="replay"}', values: 1x60}
      - {series: 'phasorwatch_frame_rate_hertz{instance="live", stream="live"}', values: 30x30}
      - {series: 'phasorwatch_frame_rate_hertz{instance="replay", stream="replay"}', values: 30x30}
      - {series: 'phasorwatch_bus_bad_frames_total{instance="live", stream="live", bus="7"}', values: 0+180x30}
      - {series: 'phasorwatch_bus_bad_frames_total{instance="replay", stream="replay", bus="7"}', values: 0+180x30}
      - {series: 'phasorwatch_bus_bad_frames_total{instance="live", stream="live", bus="8"}', values: 0+18x30}
      - {series: 'phasorwatch_bus_bad_frames_total{instance="replay", stream="replay", bus="8"}', values: 0+18x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: PhasorwatchBadPmu
        exp_alerts:
          - exp_labels: {severity: warning, stream: live, bus: "7"}
            exp_annotations: {summary: "Over 5% of the frames of 7 on live are bad"}

  - name: lost records
    interval: 1m
    input_series:
      - {series: 'phasorwatch_replay{instance="live", stream="live"}', values: 0x60}
      - {series: 'phasorwatch_replay{instance="replay", stream="replay"}', values: 1x60}
      - {series: 'phasorwatch_lost_records_total{instance="live", stream="live"}', values: 0x4 9x9}
      - {series: 'phasorwatch_lost_records_total{instance="replay", stream="replay"}', values: 0x4 9x9}
    alert_rule_test:
      - eval_time: 4m
        alertname: PhasorwatchLosingResults
        exp_alerts: []
      - eval_time: 6m
        alertname: PhasorwatchLosingResults
        exp_alerts:
          - exp_labels: {severity: warning, instance: live}
            exp_annotations: {summary: "live cannot save, has lost records, or an analysis is failing"}

  - name: wide-area alarms fire while they are open and just after
    interval: 15s
    input_series:
      - {series: 'phasorwatch_replay{stream="live"}', values: 0x60}
      - {series: 'phasorwatch_replay{stream="replay"}', values: 1x60}
      - {series: 'phasorwatch_open_events{stream="live", kind="frequency"}', values: 0x8 1x3 0x48}
      - {series: 'phasorwatch_events_total{stream="live", kind="frequency"}', values: 0x12 1x48}
      - {series: 'phasorwatch_open_events{stream="replay", kind="frequency"}', values: 0x8 1x3 0x48}
      - {series: 'phasorwatch_events_total{stream="replay", kind="frequency"}', values: 0x12 1x48}
      - {series: 'phasorwatch_open_events{stream="live", kind="oscillation"}', values: 0x8 1x3 0x48}
      - {series: 'phasorwatch_events_total{stream="live", kind="oscillation"}', values: 0x12 1x48}
      - {series: 'phasorwatch_open_events{stream="replay", kind="oscillation"}', values: 0x8 1x3 0x48}
      - {series: 'phasorwatch_events_total{stream="replay", kind="oscillation"}', values: 0x12 1x48}
      - {series: 'phasorwatch_open_events{stream="live", kind="islanding"}', values: 0x8 1x3 0x48}
      - {series: 'phasorwatch_events_total{stream="live", kind="islanding"}', values: 0x12 1x48}
      - {series: 'phasorwatch_open_events{stream="replay", kind="islanding"}', values: 0x8 1x3 0x48}
      - {series: 'phasorwatch_events_total{stream="replay", kind="islanding"}', values: 0x12 1x48}
      - {series: 'phasorwatch_open_events{stream="live", kind="angle_limit"}', values: 0x8 1x3 0x48}
      - {series: 'phasorwatch_events_total{stream="live", kind="angle_limit"}', values: 0x12 1x48}
      - {series: 'phasorwatch_open_events{stream="replay", kind="angle_limit"}', values: 0x8 1x3 0x48}
      - {series: 'phasorwatch_events_total{stream="replay", kind="angle_limit"}', values: 0x12 1x48}
    alert_rule_test:
      - {eval_time: 1m, alertname: PhasorwatchFrequency, exp_alerts: []}
      - eval_time: 3m
        alertname: PhasorwatchFrequency
        exp_alerts: &frequency [{exp_labels: {stream: live, severity: page}, exp_annotations: {summary: Frequency disturbance on live}}]
      - {eval_time: 4m, alertname: PhasorwatchFrequency, exp_alerts: *frequency}
      - {eval_time: 10m, alertname: PhasorwatchFrequency, exp_alerts: []}
      - {eval_time: 1m, alertname: PhasorwatchOscillation, exp_alerts: []}
      - eval_time: 3m
        alertname: PhasorwatchOscillation
        exp_alerts: &oscillation [{exp_labels: {stream: live, severity: page}, exp_annotations: {summary: Poorly damped oscillation on live}}]
      - {eval_time: 4m, alertname: PhasorwatchOscillation, exp_alerts: *oscillation}
      - {eval_time: 10m, alertname: PhasorwatchOscillation, exp_alerts: []}
      - {eval_time: 1m, alertname: PhasorwatchIslanding, exp_alerts: []}
      - eval_time: 3m
        alertname: PhasorwatchIslanding
        exp_alerts: &islanding [{exp_labels: {stream: live, severity: page}, exp_annotations: {summary: Islanding on live}}]
      - {eval_time: 4m, alertname: PhasorwatchIslanding, exp_alerts: *islanding}
      - {eval_time: 10m, alertname: PhasorwatchIslanding, exp_alerts: []}
      - {eval_time: 1m, alertname: PhasorwatchAngleLimit, exp_alerts: []}
      - eval_time: 3m
        alertname: PhasorwatchAngleLimit
        exp_alerts: &angle_limit [{exp_labels: {stream: live, severity: warning}, exp_annotations: {summary: An angle is over its limit on live}}]
      - {eval_time: 4m, alertname: PhasorwatchAngleLimit, exp_alerts: *angle_limit}
      - {eval_time: 10m, alertname: PhasorwatchAngleLimit, exp_alerts: []}
