{{/*
The login sets that are on, as JSON, by key. Each has its defaults filled in, and:
  name   of its objects
  path   where its values are, for messages
  claim  of its jail, or else of its homes
  accountsClaim  of its jail, or else of its state
  sharers  the keys of the sets with that claim, its own too
  sssdSecret  the Secret with its sssd.conf, if any
  limits the user limits that are in force, as text
  ports  all of its container's
*/}}
{{- define "sagent.loginsets" -}}
{{- $all := dict -}}
{{- $defaults := .Values.loginsetDefaults -}}
{{- range $key, $own := .Values.loginsets -}}
  {{- if kindIs "map" $own -}}
    {{- $set := deepCopy $defaults -}}
    {{- include "sagent.overlay" (list $set (deepCopy $own)) -}}
    {{- if $set.enabled -}}
      {{- $_ := set $set "name" (include "sagent.name" (list $ $key)) -}}
      {{- $_ = set $set "path" (printf "loginsets.%s" $key) -}}
      {{- $_ = set $set "tolerations" (concat ($defaults.tolerations | default list) ($own.tolerations | default list)) -}}
      {{- range list "extraIngress" "extraEgress" -}}
        {{- $_ = set $set.networkPolicy . (concat (get $defaults.networkPolicy . | default list) (dig "networkPolicy" . list $own)) -}}
      {{- end -}}
      {{- include "sagent.complete" (list $ $set) -}}
      {{- $_ = set $all $key $set -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $set := $all -}}
  {{- $sharers := list -}}
  {{- range $key, $other := $all -}}
    {{- if eq $other.accountsClaim $set.accountsClaim }}{{ $sharers = append $sharers $key }}{{ end -}}
  {{- end -}}
  {{- $_ := set $set "sharers" $sharers -}}
{{- end -}}
{{- toJson $all -}}
{{- end -}}

{{- define "sagent.complete" -}}
{{- $root := first . -}}
{{- $set := last . -}}
{{- $claim := $set.homes.existingClaim | default (printf "%s-homes" $set.name) -}}
{{- if $set.jail.enabled -}}
  {{- $claim = $set.jail.existingClaim | default (include "sagent.jailClaim" $root) -}}
{{- end -}}
{{- $_ := set $set "claim" $claim -}}
{{- $_ = set $set "accountsClaim" (ternary $claim ($set.state.existingClaim | default (printf "%s-state" $set.name)) $set.jail.enabled) -}}
{{- $_ = set $set "sssdSecret" (ternary $set.name $set.sssd.secretRef.name (not (empty $set.sssd.conf))) -}}

{{- $limits := dict -}}
{{- range $kind, $limit := $set.userLimits -}}
  {{- /* toString would write a large number with an exponent. */ -}}
  {{- $text := toJson $limit | trimAll "\"" -}}
  {{- if not (has $text (list "" "0")) }}{{ $_ = set $limits $kind $text }}{{ end -}}
{{- end -}}
{{- $_ = set $set "limits" $limits -}}

{{- $_ = set $set "sshPort" ($set.sshPort | default (ternary 2222 22 $set.hostNetwork)) -}}
{{- $own := list
  (dict "name" "ssh" "containerPort" $set.sshPort)
  (dict "name" "sackd" "containerPort" ($set.sackdPort | default $root.Values.slurmdPort))
  (dict "name" "health" "containerPort" $set.healthPort) -}}
{{- /* MUNGE has no sackd, and on the host's network its port would be reserved. */ -}}
{{- if $root.Values.munge.keyRef.name }}{{ $own = list (first $own) (last $own) }}{{ end -}}
{{- $_ = set $set "ports" (include "sagent.mergePorts" (list "containerPort" $own $set.ports) | fromJsonArray) -}}
{{- end -}}

{{/*
Writes the second map over the first, in place. Unlike with Helm's own merges,
false, 0, "" and [] are sure to win, and null removes a key.
*/}}
{{- define "sagent.overlay" -}}
{{- $base := first . -}}
{{- range $key, $value := last . -}}
  {{- if kindIs "invalid" $value -}}
    {{- $_ := unset $base $key -}}
  {{- else if and (kindIs "map" $value) (kindIs "map" (get $base $key)) -}}
    {{- include "sagent.overlay" (list (get $base $key) $value) -}}
  {{- else -}}
    {{- $_ := set $base $key $value -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Merges ports by number and protocol, to JSON. Takes (list NUMBER-FIELD OURS THEIRS). */}}
{{- define "sagent.mergePorts" -}}
{{- $field := index . 0 -}}
{{- $merged := list -}}
{{- $byID := dict -}}
{{- range concat (index . 1) (index . 2 | default list) -}}
  {{- $port := deepCopy . -}}
  {{- $_ := set $port "protocol" ($port.protocol | default "TCP") -}}
  {{- if not $port.name }}{{ $_ = unset $port "name" }}{{ end -}}
  {{- $id := printf "%s-%d" (lower $port.protocol) (get $port $field | int) -}}
  {{- if not (hasKey $byID $id) -}}
    {{- $_ = set $byID $id (dict "name" $id) -}}
    {{- $merged = append $merged (get $byID $id) -}}
  {{- end -}}
  {{- include "sagent.overlay" (list (get $byID $id) $port) -}}
{{- end -}}
{{- toJson $merged -}}
{{- end -}}

{{/* The name of a set's TCP port, which an override may have changed. Takes (list SET NUMBER). */}}
{{- define "sagent.portName" -}}
{{- range (first .).ports -}}
  {{- if and (eq .protocol "TCP") (eq (int .containerPort) (last $ | int)) }}{{ .name }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* The controllers, as JSON: hosts and port. */}}
{{- define "sagent.controller" -}}
{{- $external := .Values.controller.externalConfig -}}
{{- $service := .Values.controller.service -}}
{{- $hosts := list -}}
{{- $port := $external.port | default 6817 -}}
{{- if and $external.host $service -}}
  {{- fail "controller.externalConfig.host and controller.service are both set. Keep the one that names your controller." -}}
{{- else if $service -}}
  {{- $parts := splitList ":" $service -}}
  {{- $host := first $parts -}}
  {{- $hosts = list (ternary $host (printf "%s.%s" $host .Release.Namespace) (contains "." $host)) -}}
  {{- $port = rest $parts | first | default 6817 | toString | atoi -}}
  {{- if gt $port 65535 }}{{ fail "The port in controller.service is over 65535. Give the controller's SlurmctldPort." }}{{ end -}}
{{- else -}}
  {{- range splitList "," ($external.host | default "") | compact -}}
    {{- $host := trim . | trimAll "[]" -}}
    {{- if not (regexMatch "^([A-Za-z0-9_][-A-Za-z0-9_.]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$" $host) -}}
      {{- fail (printf "controller.externalConfig.host has %q, which is no host name or address. A port goes in controller.externalConfig.port." .) -}}
    {{- end -}}
    {{- $hosts = append $hosts $host -}}
  {{- end -}}
{{- end -}}
{{- if not $hosts -}}
  {{- fail (print "No controller is named. Set controller.externalConfig.host to slurmctld's name or address, or controller.service to its Service in this cluster." (include "sagent.forgotten" .)) -}}
{{- end -}}
{{- dict "hosts" $hosts "port" $port | toJson -}}
{{- end -}}

{{/* Ends the message about a value that every install has had. */}}
{{- define "sagent.forgotten" -}}
{{- if .Release.IsUpgrade }} An upgrade that sets any value forgets the earlier ones: to keep them, pass --reset-then-reuse-values.{{ end -}}
{{- end -}}

{{/* A file's text without what Windows adds: a byte order mark, CRs, and UTF-16's zero bytes. */}}
{{- define "sagent.text" -}}
{{- regexReplaceAll "^\\x{feff}|^\\x{fffd}{2}|[\\x00\\r]" (. | default "") "" -}}
{{- end -}}
