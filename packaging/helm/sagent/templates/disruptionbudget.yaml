{{- range $set := include "sagent.loginsets" . | fromJson }}
{{- if $set.podDisruptionBudget.enabled }}
{{- $bounds := dict }}
{{- include "sagent.overlay" (list $bounds (omit $set.podDisruptionBudget "enabled")) }}
{{- if gt (len $bounds) 1 }}
  {{- fail (printf "%s.podDisruptionBudget has both minAvailable and maxUnavailable. Kubernetes takes only one." $set.path) }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "sagent.metadata" (list $ $set) | nindent 2 }}
spec:
  {{- $bounds | default (dict "maxUnavailable" 1) | toYaml | nindent 2 }}
  selector:
    matchLabels: {{- include "sagent.selector" $set | nindent 6 }}
{{- end }}
{{- end }}
