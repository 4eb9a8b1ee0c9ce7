global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: phasorwatch
    static_configs:
      - targets: ["monitor:9718"]
