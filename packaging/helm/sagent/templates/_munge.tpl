{{/* A login pod's volumes for MUNGE. Takes the values under munge. */}}
{{- define "sagent.mungeVolumes" -}}
- name: munge-key
  secret:
    secretName: {{ toJson .keyRef.name }}
    defaultMode: 256 # 0400
    items:
      - {key: {{ toJson .keyRef.key }}, path: munge.key}
- name: munge-socket
  emptyDir: {medium: Memory}
{{- with .slurmConfRef.name }}
- name: slurm-conf
  configMap:
    name: {{ toJson . }}
{{- end }}
{{- end -}}

{{/*
The only container with the key. As an init container that keeps running, it is stopped
after the login container, whose srun needs it throughout a drain. Takes (list $ IMAGE).
*/}}
{{- define "sagent.munged" -}}
{{- $values := (first .).Values -}}
- name: munged
  image: {{ last . | toJson }}
  imagePullPolicy: {{ $values.image.pullPolicy }}
  restartPolicy: Always
  {{- /* Without --force it refuses a key that is a symlink, and the mode of an emptyDir. */}}
  command: [munged, --foreground, --force, --key-file=/etc/munge-key/munge.key, --seed-file=/run/munge/munged.seed]
  terminationMessagePolicy: FallbackToLogsOnError
  resources: {{- $values.munge.resources | default dict | toYaml | nindent 4 }}
  securityContext:
    runAsUser: 0
    runAsGroup: 0
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
    - {name: munge-key, mountPath: /etc/munge-key, readOnly: true}
    - {name: munge-socket, mountPath: /run/munge}
{{- end -}}
