{{- $claims := dict }}
{{- $jail := include "sagent.jailClaim" . }}
{{- $needsJail := .Values.jail.populate.enabled }}
{{- range $set := include "sagent.loginsets" . | fromJson }}
  {{- if $set.jail.enabled }}
    {{- $needsJail = or $needsJail (eq $set.claim $jail) }}
  {{- else if not $set.homes.existingClaim }}
    {{- $_ := set $claims $set.claim (merge (dict "path" (printf "%s.homes" $set.path)) $set.homes) }}
  {{- end }}
{{- end }}
{{- if and $needsJail (not .Values.jail.existingClaim) }}
  {{- $_ := set $claims $jail (merge (dict "path" "jail") .Values.jail) }}
{{- end }}

{{- range $name, $claim := $claims }}
{{- include "sagent.checkClaim" (list $ $name $claim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ toJson $name }}
  namespace: {{ toJson $.Release.Namespace }}
  labels: {{- include "sagent.labels" $ | nindent 4 }}
  annotations:
    {{- /* It holds people's files, so neither Helm nor Argo CD may delete it. */}}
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
