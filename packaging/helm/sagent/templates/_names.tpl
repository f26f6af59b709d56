{{/*
The name of a login set's objects. Takes (list $ SUFFIX). A Service's name
starts with a letter and has no dot, and a StatefulSet whose name is over 52
characters gets no pods. A name that had to change ends in a digest, so that it
stays unique.
*/}}
{{- define "sagent.name" -}}
{{- $name := printf "%s-%s" (first .).Release.Name (last .) -}}
{{- if regexMatch "^[a-z][-a-z0-9]{0,51}$" $name -}}
  {{- $name -}}
{{- else -}}
  {{- $plain := regexReplaceAll "^([0-9])" (replace "." "-" $name) "s${1}" -}}
  {{- printf "%s-%s" (trunc 43 $plain | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- end -}}

{{/* The labels that select a set's pods, as Slinky has them. Takes the set. */}}
{{- define "sagent.selector" -}}
app.kubernetes.io/name: login
app.kubernetes.io/instance: {{ .name | toJson }}
{{- end -}}

{{/* Labels for objects. No pod gets them, or each new chart would restart it. */}}
{{- define "sagent.labels" -}}
app.kubernetes.io/part-of: sagent
app.kubernetes.io/managed-by: {{ .Release.Service | toJson }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | toJson }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | toJson }}
{{- end -}}

{{/* The metadata of a set's object. Takes (list $ SET), and the object's own labels after them. */}}
{{- define "sagent.metadata" -}}
{{- $root := index . 0 -}}
{{- $set := index . 1 -}}
{{- $labels := merge (include "sagent.selector" $set | fromYaml) (include "sagent.labels" $root | fromYaml) -}}
{{- range slice . 2 }}{{ $labels = merge $labels (. | default dict) }}{{ end -}}
name: {{ $set.name | toJson }}
namespace: {{ $root.Release.Namespace | toJson }}
labels: {{- toYaml $labels | nindent 2 }}
{{- end -}}

{{/* Takes (list $ IMAGE-VALUES DEFAULT-NAME). */}}
{{- define "sagent.image" -}}
{{- $root := index . 0 -}}
{{- $image := index . 1 -}}
{{- if and (not $image.repository) (hasSuffix ".invalid" $root.Values.image.registry) -}}
  {{- fail (printf "image.registry is not set. Push the %s image to a registry that this cluster pulls from, and set image.registry to what stands before /%s.%s"
    (index . 2) (index . 2) (include "sagent.forgotten" $root)) -}}
{{- end -}}
{{- $image.repository | default (printf "%s/%s" (trimSuffix "/" $root.Values.image.registry) (index . 2)) -}}
{{- if $image.digest -}}
  @{{ $image.digest }}
{{- else -}}
  :{{ $image.tag | default $root.Values.image.tag | default (replace "+" "_" $root.Chart.AppVersion) }}
{{- end -}}
{{- end -}}

{{- define "sagent.jailClaim" -}}
{{- .Values.jail.existingClaim | default (include "sagent.name" (list . "jail")) -}}
{{- end -}}
