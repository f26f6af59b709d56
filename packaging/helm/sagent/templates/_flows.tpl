{{/*
Who may call whom, as JSON. Each flow has from, to and ports. Both ends' rules
come from this one list, so they cannot disagree. An end is a key of
"sagent.ends". Ports are a number, "FIRST-LAST", "tcp", "all", or "udp/NUMBER".
*/}}
{{- define "sagent.flows" -}}
{{- $policy := .Values.networkPolicy -}}
{{- $port := dict -}}
{{- range $name, $numbers := $policy.ports -}}
  {{- $_ := set $port $name (ternary $numbers (list $numbers) (kindIs "slice" $numbers)) -}}
{{- end -}}
{{- $slurmd := .Values.slurmdPort -}}
{{- $srun := $policy.srunPortRange | default "tcp" -}}
{{- $dns := $port.dns -}}
{{- range $port.dns }}{{ $dns = append $dns (printf "udp/%d" (int .)) }}{{ end -}}

{{- $flows := list -}}
{{- $logins := list "otherLogins" -}}
{{- $withSSSD := list -}}
{{- range include "sagent.loginsets" . | fromJson -}}
  {{- $logins = append $logins .path -}}
  {{- if or .sssd.conf .sssd.secretRef.name }}{{ $withSSSD = concat $withSSSD (list .path "nodesets") }}{{ end -}}
  {{- /* An older sackd stays on SlurmdPort. */ -}}
  {{- $sackd := ternary (list $slurmd (.sackdPort | default $slurmd)) list (empty $.Values.munge.keyRef.name) -}}
  {{- $flows = concat $flows (list
    (list (list "users") .path (list .sshPort))
    (list (list "nodesets") .path (list $srun))
    (list (list "controller") .path (prepend $sackd $srun))
    (list (list "monitoring") .path (list .healthPort))) -}}
  {{- /* Nodes are known only by address. */ -}}
  {{- if and .hostNetwork $sackd -}}
    {{- $flows = append $flows (list (list "controller") "otherLogins" (rest $sackd)) -}}
  {{- end -}}
{{- end -}}

{{- $flows = concat $flows (list
  (list (list "nodesets") "otherLogins" (list $srun))
  (list (list "controller") "otherLogins" (list $srun $slurmd))
  (list (concat $logins (list "nodesets" "accounting" "restapi" "controller" "monitoring")) "controller" (list (include "sagent.controller" . | fromJson).port))
  (list (concat $logins (list "nodesets" "controller" "restapi")) "accounting" $port.accounting)
  (list $logins "nodesets" (concat (list $srun $slurmd) $port.workerSsh))
  (list (list "controller") "nodesets" (list $srun $slurmd))
  (list (list "nodesets") "nodesets" (list "all"))
  (list (list "users" "operator") "restapi" $port.restapi)
  (list (list "accounting") "database" $port.database)
  (list $withSSSD "directory" $port.directory)
  (list (list "operator" "webhook") "kubernetesApi" $port.kubernetesApi)
  (list (list "kubernetesApi") "webhook" $port.webhook)
  (list (list "monitoring") "operator" $port.operatorMetrics)
  (list (concat $logins (list "controller" "nodesets" "accounting" "restapi" "operator" "webhook")) "dns" $dns)) -}}
{{- if $policy.allowInternet -}}
  {{- $flows = append $flows (list (append $logins "nodesets") "internet" (list "all")) -}}
{{- end -}}

{{- $named := list -}}
{{- range $flows }}{{ $named = append $named (dict "from" (index . 0) "to" (index . 1) "ports" (index . 2)) }}{{ end -}}
{{- toJson $named -}}
{{- end -}}

{{/* The peers at each end of a flow, as JSON. No peers is nobody; "anywhere" is everybody. */}}
{{- define "sagent.ends" -}}
{{- $policy := .Values.networkPolicy -}}
{{- $ends := pick $policy.peers "monitoring" "otherLogins" -}}
{{- range list "users" "dns" "directory" "database" "kubernetesApi" -}}
  {{- $_ := set $ends . (get $policy.peers . | default (list "anywhere")) -}}
{{- end -}}
{{- /* Private and link-local ranges hold the cluster and the cloud's metadata service. */ -}}
{{- $_ := set $ends "internet" (list
  (dict "ipBlock" (dict "cidr" "0.0.0.0/0" "except" (list "10.0.0.0/8" "100.64.0.0/10" "169.254.0.0/16" "172.16.0.0/12" "192.168.0.0/16")))
  (dict "ipBlock" (dict "cidr" "2000::/3"))) -}}

{{- range include "sagent.loginsets" . | fromJson -}}
  {{- $_ = set $ends .path (list (include "sagent.podPeer" (list $.Release.Namespace "login" .name) | fromYaml)) -}}
{{- end -}}

{{- range $name, $own := pick $policy "controller" "nodesets" "accounting" "restapi" "operator" "webhook" -}}
  {{- $peers := list -}}
  {{- range append (keys ($own.instances | default dict) | sortAlpha) $own.instance | compact -}}
    {{- $peers = append $peers (include "sagent.podPeer" (list ($own.namespace | default $.Release.Namespace) $own.name .) | fromYaml) -}}
  {{- end -}}
  {{- range $own.cidrs }}{{ $peers = append $peers (dict "ipBlock" (dict "cidr" .)) }}{{ end -}}
  {{- $_ = set $ends $name $peers -}}
{{- end -}}

{{- /* Controllers that are given by address need not be given twice. */ -}}
{{- if not $ends.controller -}}
  {{- range (include "sagent.controller" . | fromJson).hosts -}}
    {{- if not (regexMatch "^[0-9.]+$|:" .) -}}
      {{- fail (printf "A network policy cannot use the name %s. Give the controller's addresses in networkPolicy.controller.cidrs, or its pods' app.kubernetes.io/instance label in networkPolicy.controller.instance." .) -}}
    {{- end -}}
    {{- $block := dict "cidr" (printf "%s/%d" . (ternary 128 32 (contains ":" .))) -}}
    {{- $_ = set $ends "controller" (append $ends.controller (dict "ipBlock" $block)) -}}
  {{- end -}}
{{- end -}}
{{- toJson $ends -}}
{{- end -}}

{{/* Takes (list NAMESPACE NAME INSTANCE). */}}
{{- define "sagent.podPeer" -}}
namespaceSelector:
  matchLabels:
    kubernetes.io/metadata.name: {{ index . 0 | toJson }}
podSelector:
  matchLabels:
    app.kubernetes.io/name: {{ index . 1 | toJson }}
    app.kubernetes.io/instance: {{ index . 2 | toJson }}
{{- end -}}

{{/* One rule, or nothing where there are no peers. Takes (list "from"|"to" PEERS PORTS). */}}
{{- define "sagent.rule" -}}
{{- $peers := index . 1 -}}
{{- $ports := list -}}
{{- range index . 2 -}}
  {{- if not (kindIs "string" .) -}}
    {{- $ports = append $ports (dict "protocol" "TCP" "port" (int .)) -}}
  {{- else if hasPrefix "udp/" . -}}
    {{- $ports = append $ports (dict "protocol" "UDP" "port" (trimPrefix "udp/" . | atoi)) -}}
  {{- else if contains "-" . -}}
    {{- $ports = append $ports (dict "protocol" "TCP" "port" (splitList "-" . | first | atoi) "endPort" (splitList "-" . | last | atoi)) -}}
  {{- end -}}
{{- end -}}
{{- if has "tcp" (index . 2) }}{{ $ports = list (dict "protocol" "TCP") }}{{ end -}}
{{- if $peers -}}
  {{- $rule := dict -}}
  {{- if not (has "anywhere" $peers) }}{{ $_ := set $rule (index . 0) (uniq $peers) }}{{ end -}}
  {{- if $ports }}{{ $_ := set $rule "ports" (uniq $ports) }}{{ end -}}
  {{- toJson $rule -}}
{{- end -}}
{{- end -}}
