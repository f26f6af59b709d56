{{/* A login pod's volumes. Takes (list $ SET). */}}
{{- define "sagent.volumes" -}}
{{- $root := first . -}}
{{- $set := last . -}}
- name: run
  emptyDir: {medium: Memory}
{{- if $root.Values.munge.keyRef.name }}
{{ include "sagent.mungeVolumes" $root.Values.munge }}
{{- else }}
- name: slurm-key
  secret:
    secretName: {{ toJson $root.Values.slurmKeyRef.name }}
    defaultMode: 256 # 0400
    items:
      - {key: {{ toJson $root.Values.slurmKeyRef.key }}, path: slurm.key}
{{- end }}
- name: config
  configMap:
    name: {{ toJson $set.name }}
    items:
      - {key: root_authorized_keys, path: root_authorized_keys}
- name: sshd-config
  configMap:
    name: {{ toJson $set.name }}
    items:
      - {key: extra.conf, path: extra.conf}
      - {key: root.conf, path: root.conf}
- name: {{ ternary "jail" "homes" $set.jail.enabled }}
  persistentVolumeClaim:
    claimName: {{ toJson $set.claim }}
{{- if not $set.jail.enabled }}
- name: sagent-state
  persistentVolumeClaim:
    claimName: {{ toJson $set.accountsClaim }}
{{- end }}
{{- $team := ternary "users.json" $set.teamFileRef.key (empty $set.teamFileRef.name) | toJson }}
- name: sagent-team
  configMap:
    name: {{ $set.teamFileRef.name | default $set.name | toJson }}
    defaultMode: 256 # 0400
    items:
      - {key: {{ $team }}, path: {{ $team }}}
{{- with $set.workerSsh.keyRef.name }}
- name: sagent-worker-key
  secret:
    secretName: {{ toJson . }}
    defaultMode: 256 # 0400
    items:
      - {key: {{ toJson $set.workerSsh.keyRef.key }}, path: key}
{{- end }}
{{- if $set.workerSsh.knownHosts }}
- name: sagent-worker-hosts
  configMap:
    name: {{ toJson $set.name }}
    items:
      - {key: worker_known_hosts, path: known_hosts}
{{- end }}
{{- with $set.hostKeys.existingSecret }}
- name: host-keys
  secret:
    secretName: {{ toJson . }}
    defaultMode: 256 # 0400
{{- end }}
{{- with $set.sssdSecret }}
- name: sssd
  secret:
    secretName: {{ toJson . }}
    defaultMode: 256 # 0400
    items:
      - {key: {{ ternary $set.sssd.secretRef.key "sssd.conf" (empty $set.sssd.conf) | toJson }}, path: sssd.conf}
{{- end }}
{{- with $set.volumes }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end -}}

{{/* What a volume takes from the namespace, as JSON: kind, name and keys. It is empty if the pod starts without. */}}
{{- define "sagent.source" -}}
{{- $source := dict -}}
{{- with .secret }}{{ $source = dict "kind" "Secret" "name" .secretName "from" . }}{{ end -}}
{{- with .configMap }}{{ $source = dict "kind" "ConfigMap" "name" .name "from" . }}{{ end -}}
{{- with .persistentVolumeClaim }}{{ $source = dict "kind" "PersistentVolumeClaim" "name" .claimName "from" . }}{{ end -}}
{{- if and $source.name (not $source.from.optional) -}}
  {{- $keys := list -}}
  {{- range $source.from.items }}{{ $keys = append $keys .key }}{{ end -}}
  {{- dict "kind" $source.kind "name" $source.name "keys" $keys | toJson -}}
{{- end -}}
{{- end -}}

{{/* A sentence, if the live cluster lacks what a volume needs. Takes (list $ SET VOLUME). */}}
{{- define "sagent.lack" -}}
{{- $root := index . 0 -}}
{{- $set := index . 1 -}}
{{- $volume := index . 2 -}}
{{- $ours := list "config" "sshd-config" "sagent-worker-hosts" -}}
{{- if not $set.teamFileRef.name }}{{ $ours = append $ours "sagent-team" }}{{ end -}}
{{- if $set.sssd.conf }}{{ $ours = append $ours "sssd" }}{{ end -}}
{{- with $volume.persistentVolumeClaim -}}
  {{- if hasKey (include "sagent.claims" $root | fromJson) .claimName }}{{ $ours = append $ours $volume.name }}{{ end -}}
{{- end -}}
{{- $source := include "sagent.source" $volume -}}
{{- if and $source (not (has $volume.name $ours)) -}}
  {{- $source = fromJson $source -}}
  {{- $live := lookup "v1" $source.kind $root.Release.Namespace $source.name -}}
  {{- $has := keys ($live.data | default dict) ($live.binaryData | default dict) | sortAlpha -}}
  {{- $lacked := list -}}
  {{- range $source.keys }}{{ if not (has . $has) }}{{ $lacked = append $lacked . }}{{ end }}{{ end -}}
  {{- if eq $volume.name "host-keys" -}}
    {{- $names := list "ssh_host_ed25519_key" "ssh_host_ecdsa_key" "ssh_host_rsa_key" -}}
    {{- $lacked = $names -}}
    {{- range $names }}{{ if has . $has }}{{ $lacked = list }}{{ end }}{{ end -}}
  {{- else if and (eq $volume.name "slurm-conf") $root.Values.munge.slurmConfRef.name (not (has "slurm.conf" $has)) -}}
    {{- $lacked = list "slurm.conf" -}}
  {{- end -}}
  {{- if not $live -}}
    {{- printf "The namespace %s has no %s %s." $root.Release.Namespace $source.kind $source.name -}}
  {{- else if $lacked -}}
    {{- printf "The %s %s has no key %s. Its keys: %s." $source.kind $source.name (join " or " $lacked) (join ", " $has | default "none") -}}
  {{- end -}}
{{- end -}}
{{- end -}}
