{{/*
The claims that the chart makes, as JSON, by name. Each has its values, and:
  path  where those are, for messages
  pods  how many login pods mount it
*/}}
{{- define "sagent.claims" -}}
{{- $sets := include "sagent.loginsets" . | fromJson -}}
{{- $pods := dict -}}
{{- range $set := $sets -}}
  {{- range list .claim .accountsClaim | uniq }}{{ $_ := set $pods . (add (get $pods . | default 0) (int $set.replicas)) }}{{ end -}}
{{- end -}}

{{- $claims := dict -}}
{{- $jail := include "sagent.jailClaim" . -}}
{{- $needsJail := .Values.jail.populate.enabled -}}
{{- range $set := $sets -}}
  {{- if .jail.enabled -}}
    {{- $needsJail = or $needsJail (eq .claim $jail) -}}
  {{- else -}}
    {{- if not .homes.existingClaim -}}
      {{- $_ := set $claims .claim (merge (dict "path" (printf "%s.homes" .path)) .homes) -}}
    {{- end -}}
    {{- if not .state.existingClaim -}}
      {{- $_ := set $claims .accountsClaim (include "sagent.stateClaim" (list $ $set (get $pods .accountsClaim)) | fromJson) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if and $needsJail (not .Values.jail.existingClaim) -}}
  {{- $_ := set $claims $jail (merge (dict "path" "jail") .Values.jail) -}}
{{- end -}}
{{- range $name, $claim := $claims }}{{ $_ := set $claim "pods" (get $pods $name | default 0) }}{{ end -}}
{{- toJson $claims -}}
{{- end -}}

{{/* The values of a set's state with what they leave open filled in, as JSON. Takes (list $ SET PODS). */}}
{{- define "sagent.stateClaim" -}}
{{- $set := index . 1 -}}
{{- $isShared := gt (index . 2 | int) 1 -}}
{{- $modes := list "ReadWriteOnce" -}}
{{- $namespace := (first .).Release.Namespace -}}
{{- $class := $set.state.storageClassName | default $set.homes.storageClassName | default "" -}}
{{- /* Homes that are ready for more replicas get a state that is, if the same class serves it. */ -}}
{{- $homes := $set.homes -}}
{{- with $homes.existingClaim }}{{ $homes = (lookup "v1" "PersistentVolumeClaim" $namespace .).spec | default $homes }}{{ end -}}
{{- if or $isShared (and (has "ReadWriteMany" $homes.accessModes) (eq $class ($homes.storageClassName | default "")) (or $class (not $set.homes.existingClaim))) -}}
  {{- $modes = list "ReadWriteMany" -}}
{{- end -}}
{{- /* Neither can change, so a claim that exists keeps what it has while that is enough. */ -}}
{{- with (lookup "v1" "PersistentVolumeClaim" $namespace $set.accountsClaim).spec -}}
  {{- $class = .storageClassName -}}
  {{- if or (not $isShared) (has "ReadWriteMany" .accessModes) }}{{ $modes = .accessModes }}{{ end -}}
{{- end -}}
{{- dict "path" (printf "%s.state" $set.path) "size" $set.state.size
  "accessModes" ($set.state.accessModes | default $modes) "storageClassName" ($set.state.storageClassName | default $class) | toJson -}}
{{- end -}}
