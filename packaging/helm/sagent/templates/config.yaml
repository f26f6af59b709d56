{{- $sets := include "sagent.loginsets" . | fromJson }}
{{- range $set := $sets }}
{{- /* An empty list locks everybody, and null nobody. So it is null where another file has the users of these
  accounts: another set's, or a teamFileRef that an upgrade has brought while the old pods still read this one. */}}
{{- $team := dict "users" ($set.users | default list) }}
{{- range $set.sharers }}
  {{- $other := get $sets . }}
  {{- if and (not $set.users) (or $other.users $other.teamFileRef.name) }}{{ $_ := set $team "users" nil }}{{ end }}
{{- end }}
{{- with $set.groupIds }}{{ $_ := set $team "group_ids" . }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "sagent.metadata" (list $ $set) | nindent 2 }}
data:
  users.json: | {{- toPrettyJson $team | nindent 4 }}
  root_authorized_keys: {{ include "sagent.text" $set.rootSshAuthorizedKeys | trim | printf "%s\n" | toJson }}
  worker_known_hosts: {{ include "sagent.text" $set.workerSsh.knownHosts | trim | printf "%s\n" | toJson }}
  extra.conf: {{ include "sagent.text" $set.extraSshdConfig | trim | printf "%s\n" | toJson }}
  root.conf: |
    # Through a command, since sshd refuses a file in a ConfigMap's world-writable directory.
    Match User root
      AuthorizedKeysCommand /bin/cat /etc/sagent/root_authorized_keys
      AuthorizedKeysCommandUser root
{{- with $set.sssd.conf }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "sagent.metadata" (list $ $set) | nindent 2 }}
data:
  sssd.conf: {{ include "sagent.text" . | b64enc | toJson }}
{{- end }}
{{- end }}
