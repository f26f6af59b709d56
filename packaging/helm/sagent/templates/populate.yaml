{{- define "sagent.populateSpec" -}}
{{- $job := .Values.jail.populate -}}
{{- /* Not the image's entrypoint: an upgrade runs the Job again, beside workers that have their GPU libraries mounted. */ -}}
{{- $command := list "/opt/soperator_utils/sagent" "jail" "populate" "--from" "/" "--to" "/mnt/jail" -}}
{{- $image := include "sagent.image" (list . $job.image "jail") -}}
{{- include "sagent.checkFlags" (list . "jail.populate" "jail populate" $image $job.extraArgs) -}}
{{- if $job.overwrite }}{{ $command = append $command "--overwrite" }}{{ end -}}
template:
  metadata:
    labels:
      app.kubernetes.io/name: populate
      app.kubernetes.io/instance: {{ include "sagent.name" (list . "populate") | toJson }}
    {{- with include "sagent.podAnnotations" (list . $job) | fromJson }}
    annotations: {{- toYaml . | nindent 6 }}
    {{- end }}
  spec:
    {{- include "sagent.podBasics" (list . $job) | nindent 4 }}
    restartPolicy: Never
    containers:
      - name: populate
        image: {{ toJson $image }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        command: {{- include "sagent.argv" $command | trim | nindent 10 }}
        {{- with $job.extraArgs }}
        args: {{- include "sagent.argv" . | trim | nindent 10 }}
        {{- end }}
        terminationMessagePolicy: FallbackToLogsOnError
        resources: {{- $job.resources | default dict | toYaml | nindent 10 }}
        securityContext:
          runAsUser: 0
          runAsGroup: 0
          allowPrivilegeEscalation: false
          seccompProfile: {type: RuntimeDefault}
          {{- /* To keep owners, modes, devices and file capabilities. */}}
          capabilities:
            drop: [ALL]
            add: [CHOWN, DAC_OVERRIDE, FOWNER, FSETID, MKNOD, SETFCAP]
        volumeMounts:
          - {name: jail, mountPath: /mnt/jail}
    volumes:
      - name: jail
        persistentVolumeClaim:
          claimName: {{ include "sagent.jailClaim" . | toJson }}
{{- end -}}

{{- if .Values.jail.populate.enabled }}
{{- $spec := include "sagent.populateSpec" . }}
{{- $name := include "sagent.name" (list . "populate") }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so a changed one is a new one. It is no hook: `--wait` would wait for pods that wait for it. */}}
  name: {{ printf "%s-%s" $name (sha256sum $spec | trunc 8) | toJson }}
  namespace: {{ toJson .Release.Namespace }}
  labels:
    app.kubernetes.io/name: populate
    app.kubernetes.io/instance: {{ toJson $name }}
    {{- include "sagent.labels" . | nindent 4 }}
spec: {{- $spec | nindent 2 }}
{{- end }}
