{{- range $name, $claim := include "sagent.claims" . | fromJson }}
{{- include "sagent.checkClaim" (list $ $name $claim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ toJson $name }}
  namespace: {{ toJson $.Release.Namespace }}
  labels: {{- include "sagent.labels" $ | nindent 4 }}
  annotations:
    {{- /* It holds people's files or accounts, so neither Helm nor Argo CD may delete it. */}}
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  accessModes: {{ toJson $claim.accessModes }}
  {{- with $claim.storageClassName }}
  storageClassName: {{ toJson . }}
  {{- end }}
  resources:
    requests:
      storage: {{ toJson $claim.size }}
{{- end }}
