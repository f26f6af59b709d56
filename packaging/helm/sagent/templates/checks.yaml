{{- /* Renders nothing. It refuses values that the schema lets through and that cannot work. */ -}}

{{- /* Takes (list PATH PORTS). */ -}}
{{- define "sagent.checkPortNames" -}}
{{- $seen := list -}}
{{- range last . -}}
  {{- if has .name $seen -}}
    {{- fail (printf "Two ports of %s are named %s. Rename one. The daemon's own ports are moved with sshPort, sackdPort and healthPort." (first $) .name) -}}
  {{- end -}}
  {{- $seen = append $seen .name -}}
{{- end -}}
{{- end -}}

{{/* Takes (list WHERE TEXT). Only the daemon reads a key in full; this catches a file's name and a bad paste. */}}
{{- define "sagent.checkKeys" -}}
{{- $text := regexReplaceAll "\\n[ \\t]*" (last .) "" -}}
{{- if not (regexMatch "AAAA|BEGIN .*PUBLIC KEY" $text) -}}
  {{- fail (printf "%s has no SSH public key. Give the text of the .pub file, or pass its name to --set-file." (first .)) -}}
{{- end -}}
{{- range regexFindAll "AAAAC3NzaC1lZDI1NTE5[A-Za-z0-9+/]*" $text -1 -}}
  {{- if lt (len .) 68 -}}
    {{- fail (printf "%s has a key that is cut short. Copy the whole line of the .pub file." (first $)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "sagent.checkTexts" -}}
{{- range $name, $text := dict "extraSshdConfig" .extraSshdConfig "sssd.conf" .sssd.conf -}}
  {{- if regexMatch "^[-\\w./~]+$" ($text | default "") -}}
    {{- fail (printf "%s.%s looks like a file's name. Give the file's text, or pass its name to --set-file." $.path $name) -}}
  {{- end -}}
{{- end -}}
{{- if regexMatch "(?im)^[ \\t]*port[ \\t=]" (include "sagent.text" .extraSshdConfig) -}}
  {{- fail (printf "%s.extraSshdConfig has a Port, which sshd would ignore. Use %s.sshPort, or for the Service's port %s.service.spec.ports." .path .path .path) -}}
{{- end -}}
{{- end -}}

{{- define "sagent.checkUsers" -}}
{{- $set := . -}}
{{- if contains "PRIVATE KEY-----" (print (include "sagent.text" .rootSshAuthorizedKeys) (toJson .users)) -}}
  {{- fail (printf "%s has a private key in rootSshAuthorizedKeys or users. Give the public one, from the .pub file." .path) -}}
{{- end -}}
{{- with regexReplaceAll "(?m)^[ \\t]*#.*" (include "sagent.text" .rootSshAuthorizedKeys) "" | trim -}}
  {{- include "sagent.checkKeys" (list (printf "%s.rootSshAuthorizedKeys" $set.path) .) -}}
{{- end -}}
{{- if and .teamFileRef.name (or .users .groupIds) -}}
  {{- fail (printf "%s has teamFileRef.name, and also users or groupIds. Keep the whole team in one of them." .path) -}}
{{- end -}}
{{- $names := dict -}}
{{- $uids := dict -}}
{{- range $user := .users -}}
  {{- if hasKey $names .name -}}
    {{- fail (printf "%s.users has %s twice. Keep one entry." $set.path .name) -}}
  {{- end -}}
  {{- $_ := set $names .name true -}}
  {{- /* The daemon takes all of a team or nothing, and a new pod without a jail starts with nobody. */ -}}
  {{- range compact (.ssh_keys | default list) -}}
    {{- include "sagent.checkKeys" (list (printf "An entry of %s's ssh_keys in %s.users" $user.name $set.path) (include "sagent.text" .)) -}}
  {{- end -}}
  {{- if .uid -}}
    {{- with get $uids (toJson .uid) -}}
      {{- fail (printf "%s.users gives %s and %s the same uid. Give each their own." $set.path . $user.name) -}}
    {{- end -}}
    {{- $_ = set $uids (toJson .uid) .name -}}
  {{- end -}}
  {{- if not $set.jail.enabled -}}
    {{- if not .uid -}}
      {{- fail (printf "%s.users gives %s no uid. Without a jail each user needs the uid that they have on the workers: see `id -u %s` there." $set.path .name .name) -}}
    {{- end -}}
    {{- $lasts := not .home -}}
    {{- range append ($set.volumeMounts | default list) (dict "mountPath" "/home") -}}
      {{- $lasts = or $lasts (hasPrefix (printf "%s/" (clean .mountPath)) (printf "%s/" (clean ($user.home | default "/")))) -}}
    {{- end -}}
    {{- if not $lasts -}}
      {{- fail (printf "%s.users puts the home of %s at %s, which would end with the container. Put it below /home, or below one of volumeMounts." $set.path .name .home) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- /* These flags decide more of the pod than its arguments. */ -}}
{{- define "sagent.checkArgs" -}}
{{- $values := dict "--drain" "drainSeconds" "--grace" "drainSeconds" "--health-addr" "healthPort" "--jail" "jail.enabled" "--users" "teamFileRef"
  "--user-memory" "userLimits.memory" "--user-cpu" "userLimits.cpu" "--user-pids" "userLimits.pids" -}}
{{- $isCommand := false -}}
{{- range .extraArgs -}}
  {{- $isCommand = or $isCommand (eq . "--") -}}
  {{- $flag := splitList "=" . | first -}}
  {{- if and (not $isCommand) (hasKey $values $flag) -}}
    {{- fail (printf "%s.extraArgs has %s, which the rest of the pod's spec must agree with. Use %s.%s." $.path $flag $.path (get $values $flag)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- $_ := include "sagent.controller" . -}}
{{- if not .Values.slurmKeyRef.name -}}
  {{- fail (printf "slurmKeyRef.name is not set. Name the Secret that holds the cluster's slurm.key. To make one: kubectl --namespace %s create secret generic slurm-key --from-file=slurm.key" .Release.Namespace) -}}
{{- end -}}

{{- /* Both are by claim. */ -}}
{{- $pods := dict -}}
{{- $teams := dict -}}
{{- range $set := include "sagent.loginsets" . | fromJson -}}
  {{- include "sagent.checkUsers" $set -}}
  {{- include "sagent.checkTexts" $set -}}
  {{- include "sagent.checkArgs" $set -}}
  {{- include "sagent.checkPortNames" (list (printf "%s.ports" .path) .ports) -}}
  {{- if lt (list (int .sshPort) (int .healthPort) (.sackdPort | default $.Values.slurmdPort | int) | uniq | len) 3 -}}
    {{- fail (printf "%s has one number for two of sshPort, healthPort and sackdPort (by default slurmdPort). Give each its own." .path) -}}
  {{- end -}}
  {{- if and .sssd.conf .sssd.secretRef.name -}}
    {{- fail (printf "%s.sssd has both conf and secretRef.name. Keep one." .path) -}}
  {{- end -}}
  {{- if and .jail.existingClaim (not .jail.enabled) (dig "jail" "enabled" true (get $.Values.loginsets (trimPrefix "loginsets." .path))) -}}
    {{- fail (printf "%s.jail names a claim but is not enabled. Set %s.jail.enabled." .path .path) -}}
  {{- end -}}

  {{- $volume := ternary $.Values.jail .homes .jail.enabled -}}
  {{- $isOurs := not (or $volume.existingClaim (and .jail.enabled .jail.existingClaim)) -}}
  {{- $_ = set $pods .claim (add (get $pods .claim | default 0) (int .replicas)) -}}
  {{- if and $isOurs (gt (get $pods .claim) 1) (not (has "ReadWriteMany" $volume.accessModes)) -}}
    {{- $path := ternary "jail" (printf "%s.homes" .path) .jail.enabled -}}
    {{- fail (printf "%d pods, on any nodes, must share the claim %s. Set %s.accessModes to [ReadWriteMany] with a storage class that has it, or name such a claim in %s.existingClaim." (get $pods .claim) .claim $path $path) -}}
  {{- end -}}

  {{- /* Each set would lock the users that only the other lists. */ -}}
  {{- if and .jail.enabled (or .users .teamFileRef.name) -}}
    {{- $other := get $teams .claim | default $set -}}
    {{- if ne (toJson (list $other.users $other.teamFileRef)) (toJson (list .users .teamFileRef)) -}}
      {{- fail (printf "%s and %s share a jail, and so their accounts, but list different users. List them once, in loginsetDefaults.users; AllowGroups in extraSshdConfig keeps people out of a set." $other.path .path) -}}
    {{- end -}}
    {{- $_ = set $teams .claim $set -}}
  {{- end -}}
{{- end -}}
