{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $ends := include "sagent.ends" . | fromJson }}
{{- $flows := include "sagent.flows" . | fromJsonArray }}

{{- if not $ends.nodesets }}
  {{- fail "The network policies do not know the workers, so srun would hang. Give their addresses in networkPolicy.nodesets.cidrs, or their pods' app.kubernetes.io/instance labels in networkPolicy.nodesets.instances." }}
{{- end }}
{{- with $policy.srunPortRange }}
  {{- $last := splitList "-" . | last | atoi }}
  {{- if or (gt (splitList "-" . | first | atoi) $last) (gt $last 65535) }}
    {{- fail (printf "networkPolicy.srunPortRange is %s. Write it as SrunPortRange is in slurm.conf: the lower port first, and none over 65535." .) }}
  {{- end }}
{{- end }}
{{- if and .Values.serviceMonitor.enabled (not $ends.monitoring) }}
  {{- fail "The network policies would keep Prometheus from the ServiceMonitor's pods. Name its pods in networkPolicy.peers.monitoring." }}
{{- end }}

{{- /* Each policy: its name, its end of the flows, its pods, and the values that add rules. */}}
{{- $wanted := list }}
{{- range $end, $own := pick $policy "controller" "nodesets" "accounting" "restapi" "operator" "webhook" }}
  {{- $instances := $own.instances | default dict }}
  {{- with $own.instance }}{{ $instances = dict . dict }}{{ end }}
  {{- if and $own.enabled (not $instances) }}
    {{- fail (printf "networkPolicy.%s is enabled but selects no pods. Give their app.kubernetes.io/instance label in networkPolicy.%s.%s." $end $end (ternary "instances" "instance" (eq $end "nodesets"))) }}
  {{- end }}
  {{- range $instance, $level := $instances }}
    {{- if dig "enabled" $own.enabled ($level | default dict) }}
      {{- $namespace := $own.namespace | default $.Release.Namespace }}
      {{- /* No login set's name has a dot. */}}
      {{- $name := printf "%s.%s" $.Release.Name (ternary (printf "nodeset.%s" $instance) $end (eq $end "nodesets")) }}
      {{- $wanted = append $wanted (dict "name" $name "namespace" $namespace "end" $end "levels" (list $policy $own ($level | default dict))
        "pods" (include "sagent.podPeer" (list $namespace $own.name $instance) | fromYaml).podSelector) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $guarded := dict }}
{{- range $wanted }}{{ $_ := set $guarded .end true }}{{ end }}
{{- if and $guarded.operator (not $ends.restapi) }}
  {{- fail "The operator's policy would cut it off from the REST API. Give that one's app.kubernetes.io/instance label in networkPolicy.restapi.instance." }}
{{- end }}
{{- range include "sagent.loginsets" . | fromJson }}
  {{- if and .hostNetwork (not $ends.otherLogins) (pick $guarded "controller" "nodesets" "accounting") }}
    {{- fail (printf "%s has hostNetwork, so other pods' policies see its node's address and not its labels. Give the nodes' address block in networkPolicy.peers.otherLogins." .path) }}
  {{- end }}
  {{- if .networkPolicy.enabled }}
    {{- $wanted = append $wanted (dict "name" .name "namespace" $.Release.Namespace "end" .path "levels" (list $policy .networkPolicy)
      "pods" (first (get $ends .path)).podSelector) }}
  {{- end }}
{{- end }}

{{- range $this := $wanted }}
{{- $ingress := list }}
{{- $egress := list }}
{{- range $flow := $flows }}
  {{- if eq $flow.to $this.end }}
    {{- /* A rule for each, since "anywhere" would swallow the others. */}}
    {{- range $flow.from }}
      {{- with include "sagent.rule" (list "from" (get $ends .) $flow.ports) }}{{ $ingress = append $ingress (fromJson .) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- if has $this.end $flow.from }}
    {{- with include "sagent.rule" (list "to" (get $ends $flow.to) $flow.ports) }}{{ $egress = append $egress (fromJson .) }}{{ end }}
  {{- end }}
{{- end }}
{{- range .levels }}
  {{- $ingress = concat $ingress (.extraIngress | default list) }}
  {{- $egress = concat $egress (.extraEgress | default list) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ toJson .name }}
  namespace: {{ toJson .namespace }}
  labels: {{- include "sagent.labels" $ | nindent 4 }}
spec:
  podSelector: {{- toYaml .pods | nindent 4 }}
  policyTypes: [Ingress, Egress]
  {{- with $ingress }}
  ingress: {{- uniq . | toYaml | nindent 4 }}
  {{- end }}
  egress: {{- uniq $egress | toYaml | nindent 4 }}
{{- end }}
{{- end }}
