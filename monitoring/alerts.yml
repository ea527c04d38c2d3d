# Prometheus alert rules for a server that serves vramtrace::prometheus() and Report::to_prometheus().
groups:
  - name: vramtrace
    rules:
      # The series exists only once the line has kept growing with the server's own cycle, so a short wait is enough.
      - alert: VramLeak
        expr: vramtrace_line_leaked_bytes > 2^20
        for: 10s
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.line }} has leaked {{ $value | humanize1024 }}B on {{ $labels.instance }}"
          description: "The figures are from the {{ $labels.source }}. The server's report says what keeps the blocks."
      - alert: VramAllocationsFail
        expr: increase(vramtrace_failed_allocations_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "Allocations fail on GPU {{ $labels.device }} of {{ $labels.instance }}"
          description: "The figures are from the {{ $labels.source }}."
