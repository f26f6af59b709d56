{{- range $set := include "sagent.loginsets" . | fromJson }}
{{- $spec := $set.service.spec }}
{{- /* An entry named ssh moves the port. */}}
{{- $ssh := dict "name" "ssh" "port" 22 "targetPort" (include "sagent.portName" (list $set $set.sshPort)) }}
{{- range $spec.ports }}
  {{- if eq (.name | default "") "ssh" }}{{ $_ := set $ssh "port" .port }}{{ end }}
{{- end }}
{{- $_ := set $spec "ports" (include "sagent.mergePorts" (list "port" (list $ssh) $spec.ports) | fromJsonArray) }}
{{- include "sagent.checkPortNames" (list (printf "%s.service.spec.ports" $set.path) $spec.ports) }}
{{- $_ = set $spec "selector" (merge (include "sagent.selector" $set | fromYaml) ($spec.selector | default dict)) }}
{{- include "sagent.checkClusterIP" (list $ $set) }}
{{- include "sagent.checkTwinPorts" (list $ "Service" $set.name $spec.ports) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "sagent.metadata" (list $ $set $set.service.labels) | nindent 2 }}
  {{- with $set.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
