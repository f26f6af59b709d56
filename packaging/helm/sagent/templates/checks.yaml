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
{{- range $name, $text := dict "extraSshdConfig" .extraSshdConfig "sssd.conf" .sssd.conf "workerSsh.knownHosts" .workerSsh.knownHosts -}}
  {{- if regexMatch "^[-\\w./~]+$" ($text | default "") -}}
    {{- fail (printf "%s.%s looks like a file's name. Give the file's text, or pass its name to --set-file." $.path $name) -}}
  {{- end -}}
{{- end -}}
{{- $hosts := include "sagent.text" .workerSsh.knownHosts -}}
{{- if contains "PRIVATE KEY-----" $hosts -}}
  {{- fail (printf "%s.workerSsh.knownHosts has a private key. Give what ssh-keyscan prints for the workers." .path) -}}
{{- else if regexMatch "(?m)^[ \\t]*\\S+[ \\t]+AAAA" (regexReplaceAll "(?m)^[ \\t]*#.*" $hosts "") -}}
  {{- fail (printf "%s.workerSsh.knownHosts has a key without a host. Start each line with the workers' names, such as worker-*." .path) -}}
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
    {{- if not (or .uid $set.idRange) -}}
      {{- fail (printf "%s.users gives %s no uid. Give the one that they have on the workers (`id -u %s` there), or for new people set %s.idRange." $set.path .name .name $set.path) -}}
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

{{/* Without a range the daemon makes no group that lacks a gid, and its members would get no account. Takes the set. */}}
{{- define "sagent.checkGroups" -}}
{{- if not (or .jail.enabled .idRange .sssdSecret .image.repository) -}}
  {{- /* The login image's own. */ -}}
  {{- $known := splitList " " "adm audio backup cdrom dialout dip disk docker floppy games input kvm lp mail munge nogroup operator plugdev render root shadow slurm src staff sudo systemd-journal tape tty users utmp video www-data" -}}
  {{- $known = concat $known (keys (.groupIds | default dict)) -}}
  {{- range .users }}{{ $known = append $known .name }}{{ end -}}
  {{- range $user := .users -}}
    {{- range compact (.groups | default list) -}}
      {{- if not (has . $known) -}}
        {{- fail (printf "%s.users puts %s in the group %s, which has no gid. Give the one that it has on the workers in %s.groupIds, or for new groups set %s.idRange." $.path $user.name . $.path $.path) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "sagent.checkRange" -}}
{{- with .idRange -}}
  {{- $first := splitList "-" . | first | atoi -}}
  {{- $last := splitList "-" . | last | atoi -}}
  {{- if or (lt $first 1000) (gt $first $last) (gt $last 4294967294) -}}
    {{- fail (printf "%s.idRange is %s. Write FIRST-LAST, the lower first, between 1000 and 4294967294." $.path .) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The daemon exits on an address block with bits after its prefix, which may be a mistake for one address. */}}
{{- define "sagent.checkBlocks" -}}
{{- range $block := .internalFrom -}}
  {{- if not (contains ":" $block) -}}
    {{- $address := 0 -}}
    {{- $isBad := false -}}
    {{- range splitList "/" $block | first | splitList "." -}}
      {{- $isBad = or $isBad (gt (atoi .) 255) (ne . (atoi . | toString)) -}}
      {{- $address = add (mul $address 256) (atoi .) -}}
    {{- end -}}
    {{- $size := 1 -}}
    {{- range untilStep (splitList "/" $block | last | atoi) 32 1 }}{{ $size = mul $size 2 }}{{ end -}}
    {{- if or $isBad (mod $address $size) -}}
      {{- fail (printf "%s.internalFrom has %s, which is no network's address. Write it as 10.2.0.0/16, or one address as 10.2.0.7/32." $.path $block) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* What two sets may share. Takes (list SET OTHER). */}}
{{- define "sagent.checkPair" -}}
{{- $a := first . -}}
{{- $b := last . -}}
{{- if ne $a.accountsClaim $b.accountsClaim -}}
  {{- if and $a.idRange $b.idRange -}}
    {{- $x := splitList "-" $a.idRange -}}
    {{- $y := splitList "-" $b.idRange -}}
    {{- if and (le (first $x | atoi) (last $y | atoi)) (le (first $y | atoi) (last $x | atoi)) -}}
      {{- $share := printf ", or the same homes and one state: name the claim that has the accounts, %s or %s, in the other set's state.existingClaim" $a.accountsClaim $b.accountsClaim -}}
      {{- fail (printf "%s and %s have separate accounts, and idRanges that overlap, so two people could get one uid. Give them separate ranges%s."
        $a.path $b.path (ternary "" $share (or $a.jail.enabled $b.jail.enabled))) -}}
    {{- end -}}
  {{- end -}}
{{- else if ne $a.claim $b.claim -}}
  {{- fail (printf "%s and %s share their accounts, but not their homes. Name one claim for both in homes.existingClaim, or give each its own state." $a.path $b.path) -}}
{{- else if and (or $a.users $a.teamFileRef.name) (or $b.users $b.teamFileRef.name) (ne (toJson (list $a.users $a.teamFileRef)) (toJson (list $b.users $b.teamFileRef))) -}}
  {{- /* Each set would lock the users that only the other lists. */ -}}
  {{- fail (printf "%s and %s share %s, and so their accounts, but list different users. List them once, in loginsetDefaults.users; AllowGroups in extraSshdConfig keeps people out of a set."
    $a.path $b.path (ternary "a jail" "their state" $a.jail.enabled)) -}}
{{- end -}}
{{- end -}}

{{- /* These flags decide more of the pod than its arguments. */ -}}
{{- define "sagent.checkArgs" -}}
{{- $values := dict "--drain" "drainSeconds" "--drain-jobs" "drainJobsSeconds" "--grace" "drainSeconds" "--health-addr" "healthPort"
  "--jail" "jail.enabled" "--state-dir" "state" "--id-range" "idRange" "--users" "teamFileRef"
  "--user-memory" "userLimits.memory" "--user-cpu" "userLimits.cpu" "--user-pids" "userLimits.pids" -}}
{{- range $flag := include "sagent.extraFlags" . | fromJsonArray -}}
  {{- if hasKey $values $flag -}}
    {{- fail (printf "%s.extraArgs has %s, which the rest of the pod's spec must agree with. Use %s.%s." $.path $flag $.path (get $values $flag)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- if and (hasKey .Values "enabled") (not .Values.enabled) -}}
  {{- fail "enabled is false, but only a parent chart can leave this one out. Give its entry in the parent's dependencies a condition, such as sagent.enabled." -}}
{{- end -}}

{{- $munge := .Values.munge -}}
{{- if not $munge.keyRef.name -}}
  {{- if $munge.slurmConfRef.name -}}
    {{- fail "munge.slurmConfRef.name is set, but munge.keyRef.name is not. Name the Secret that holds munge.key; with auth/slurm the config comes from the controller." -}}
  {{- end -}}
  {{- $_ := include "sagent.controller" . -}}
  {{- if not .Values.slurmKeyRef.name -}}
    {{- fail (printf "slurmKeyRef.name is not set. Name the Secret that holds the cluster's slurm.key, or for MUNGE set munge.keyRef.name. To make one: kubectl --namespace %s create secret generic slurm-key --from-file=slurm.key" .Release.Namespace) -}}
  {{- end -}}
{{- else if .Values.slurmKeyRef.name -}}
  {{- fail "slurmKeyRef.name and munge.keyRef.name are both set. Keep the first for AuthType=auth/slurm, or the second for auth/munge." -}}
{{- end -}}

{{- $sets := include "sagent.loginsets" . | fromJson -}}
{{- range $set := $sets -}}
  {{- include "sagent.checkUsers" $set -}}
  {{- include "sagent.checkGroups" $set -}}
  {{- include "sagent.checkRange" $set -}}
  {{- include "sagent.checkBlocks" $set -}}
  {{- include "sagent.checkTexts" $set -}}
  {{- include "sagent.checkArgs" $set -}}
  {{- include "sagent.checkPortNames" (list (printf "%s.ports" .path) .ports) -}}
  {{- if lt (list (int .sshPort) (int .healthPort) (.sackdPort | default $.Values.slurmdPort | int) | uniq | len) 3 -}}
    {{- fail (printf "%s has one number for two of sshPort, healthPort and sackdPort (by default slurmdPort). Give each its own." .path) -}}
  {{- end -}}
  {{- /* A jail that others have filled may have the config already. */ -}}
  {{- if and $munge.keyRef.name (not $munge.slurmConfRef.name) (not (and .jail.enabled (or .jail.existingClaim $.Values.jail.existingClaim))) -}}
    {{- fail (printf "With MUNGE, %s needs the cluster's slurm.conf. Name its ConfigMap in munge.slurmConfRef.name. To make one: kubectl --namespace %s create configmap slurm-conf --from-file=slurm.conf" .path $.Release.Namespace) -}}
  {{- end -}}
  {{- if and .sssd.conf .sssd.secretRef.name -}}
    {{- fail (printf "%s.sssd has both conf and secretRef.name. Keep one." .path) -}}
  {{- end -}}
  {{- if and .jail.existingClaim (not .jail.enabled) (dig "jail" "enabled" true (get $.Values.loginsets (trimPrefix "loginsets." .path))) -}}
    {{- fail (printf "%s.jail names a claim but is not enabled. Set %s.jail.enabled." .path .path) -}}
  {{- end -}}
  {{- if and .jail.enabled .workerSsh.keyRef.name -}}
    {{- fail (printf "%s has a jail, where root has a key of its own that the workers share. Set %s.workerSsh.keyRef.name to \"\"." .path .path) -}}
  {{- end -}}
  {{- range $sets -}}
    {{- if and (not $set.jail.enabled) (eq $set.accountsClaim .claim) -}}
      {{- fail (printf "%s.state.existingClaim names the claim with the homes of %s, where users could reach it. Give the state a claim of its own." $set.path .path) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $set := $sets -}}
  {{- range $sets }}{{ include "sagent.checkPair" (list $set .) }}{{ end -}}
{{- end -}}

{{- range $name, $claim := include "sagent.claims" . | fromJson -}}
  {{- if and (gt (int .pods) 1) (not (has "ReadWriteMany" .accessModes)) -}}
    {{- fail (printf "%d pods, on any nodes, must share the claim %s. Set %s.accessModes to [ReadWriteMany] with a storage class that has it, or name such a claim in %s.existingClaim." (int .pods) $name .path .path) -}}
  {{- end -}}
{{- end -}}
