{{/* The flags of this chart's sagent. Those that take a value end in "=". */}}
{{- define "sagent.flags.daemon" -}}
--auth= --controller= --slurm-key= --slurm-jwks= --slurm-uid= --slurm-user= --sackd-arg= --no-sshd --sshd-config=
--sshd-fallback= --host-key-dir= --sshd-arg= --jail= --jail-upper= --jail-bind= --jail-hook= --users= --users-source=
--users-fallback= --users-prune --users-adopt --user-memory= --user-cpu= --user-pids= --health-addr= --ready-when=
--grace= --drain= --log-format= --log-level= --check
{{- end -}}

{{- define "sagent.flags.jail populate" -}}
--from= --to= --overwrite --keep= --keep-gpu-mounts --require-mount --dry-run --no-flush --jobs= --wait=
{{- end -}}

{{/*
Refuses arguments on which the container would exit, after the pod before it is gone.
Takes (list $ PATH COMMAND IMAGE ARGS). An image of another version may have other flags.
*/}}
{{- define "sagent.checkFlags" -}}
{{- $path := printf "%s.extraArgs" (index . 1) -}}
{{- $command := index . 2 -}}
{{- $known := regexSplit "\\s+" (include (print "sagent.flags." $command) .) -1 -}}
{{- $checking := hasSuffix (print ":" (replace "+" "_" (first .).Chart.AppVersion)) (index . 3) -}}
{{- $awaits := "" -}}
{{- range index . 4 -}}
  {{- $flag := splitList "=" . | first -}}
  {{- if or $awaits (not $checking) -}}
    {{- $awaits = "" -}}
  {{- else if eq . "--" -}}
    {{- $checking = false -}}
  {{- else if has (print $flag "=") $known -}}
    {{- $awaits = ternary . "" (eq . $flag) -}}
  {{- else if contains " " $flag -}}
    {{- fail (printf "%s has several words in the entry that starts with %q. Make each argument an entry, or write --flag=value." $path (splitList " " $flag | first)) -}}
  {{- else if not (has $flag $known) -}}
    {{- fail (printf "%s has %q, which is no flag of `sagent %s`. It has %s." $path $flag $command (sortAlpha $known | join ", " | replace "=" "")) -}}
  {{- end -}}
{{- end -}}
{{- with $awaits }}{{ fail (printf "%s ends with %s, which needs a value. Write %s=VALUE." $path . .) }}{{ end -}}
{{- end -}}
