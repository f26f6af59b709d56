{{- if .Values.serviceMonitor.enabled }}
{{- range $set := include "sagent.loginsets" . | fromJson }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "sagent.metadata" (list $ $set $.Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "sagent.selector" $set | nindent 6 }}
  endpoints:
    {{- /* The pod's port. On the Service, a load balancer would publish the metrics. */}}
    - targetPort: {{ include "sagent.portName" (list $set $set.healthPort) | toJson }}
      path: /metrics
      interval: {{ toJson $.Values.serviceMonitor.interval }}
{{- end }}
{{- end }}
