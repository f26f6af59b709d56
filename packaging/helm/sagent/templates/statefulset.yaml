{{- range $set := include "sagent.loginsets" . | fromJson }}
{{- $munge := $.Values.munge }}
{{- $image := include "sagent.image" (list $ $set.image "login") }}
{{- include "sagent.checkTwinPorts" (list $ "StatefulSet" $set.name $set.ports) }}
{{- include "sagent.checkFlags" (list $ $set.path "daemon" $image $set.extraArgs) }}
{{- include "sagent.checkImage" (list $ $set $image) }}
{{- include "sagent.checkVolumes" (list $ $set) }}
{{- include "sagent.checkNewState" (list $ $set) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "sagent.metadata" (list $ $set) | nindent 2 }}
spec:
  {{- /* These three can never change, so no value reaches them. */}}
  serviceName: {{ $set.name | toJson }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "sagent.selector" $set | nindent 6 }}
  replicas: {{ int $set.replicas }}
  updateStrategy:
    {{- if eq $set.updateStrategy.type "OnDelete" }}
    type: OnDelete
    {{- else }}
    {{- toYaml $set.updateStrategy | nindent 4 }}
    {{- end }}
  template:
    metadata:
      labels: {{- merge (include "sagent.selector" $set | fromYaml) ($set.podLabels | default dict) | toYaml | nindent 8 }}
      {{- $annotations := merge (dict "kubectl.kubernetes.io/default-container" "login") (include "sagent.podAnnotations" (list $ $set) | fromJson) }}
      {{- /* To an autoscaler, a pod full of idle sessions looks free to move. */}}
      {{- $annotations = merge $annotations (dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" "karpenter.sh/do-not-disrupt" "true") }}
      {{- with $set.sssd.conf }}
      {{- /* sssd reads its config only when it starts. */}}
      {{- $_ := set $annotations "checksum/sssd" (include "sagent.text" . | sha256sum) }}
      {{- end }}
      annotations: {{- toYaml $annotations | nindent 8 }}
    spec:
      {{- include "sagent.podBasics" (list $ $set) | nindent 6 }}
      {{- /* The drains, --grace, and time to exit. */}}
      terminationGracePeriodSeconds: {{ add (int $set.drainSeconds) (int $set.drainJobsSeconds) 25 5 }}
      {{- if $set.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with $set.workerSearchDomain }}
      dnsConfig:
        searches: [{{ toJson . }}]
      {{- end }}
      {{- $ownHomes := not (or $set.jail.enabled $set.homes.existingClaim) }}
      {{- if or $ownHomes $munge.keyRef.name $set.initContainers }}
      initContainers:
        {{- if $ownHomes }}
        {{- /* Some provisioners hand over a volume in which any user could rename another's home.
          With ";", a volume that refuses the change does not keep the pod from starting. */}}
        - name: close-homes
          image: {{ toJson $image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [find, /home, -maxdepth, "0", -user, root, -exec, chmod, go-w, "{}", ";"]
          resources: {{- toYaml $set.resources | nindent 12 }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: homes, mountPath: /home}
        {{- end }}
        {{- if $munge.keyRef.name }}{{ include "sagent.munged" (list $ $image) | nindent 8 }}{{ end }}
        {{- with $set.initContainers }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- end }}
      containers:
        - name: login
          image: {{ toJson $image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [/opt/soperator_utils/sagent, daemon]
          args: {{- include "sagent.daemonArgs" (list $ $set) | trim | nindent 12 }}
          env: {{- include "sagent.env" (list $ $set) | fromJsonArray | toYaml | nindent 12 }}
          ports: {{- toYaml $set.ports | nindent 12 }}
          readinessProbe:
            {{- /* Not /readyz, which fails during a drain. The next pod starts only after that, and a Service
              falls back on a terminating pod only while it counts as ready, so nobody could log in meanwhile. */}}
            httpGet: {path: /servez, port: {{ int $set.healthPort }}}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          {{- /* A restart ends every session, so a busy pod gets five minutes. */}}
          livenessProbe:
            httpGet: {path: /livez, port: {{ int $set.healthPort }}}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml $set.resources | nindent 12 }}
          securityContext: {{- include "sagent.securityContext" $set | nindent 12 }}
          {{- /* None has a subPath, with which Kubernetes would never update it. */}}
          volumeMounts:
            - {name: run, mountPath: /run}
            {{- if $munge.keyRef.name }}
            {{- /* Read-only, or any user could replace the socket. */}}
            - {name: munge-socket, mountPath: /run/munge, readOnly: true}
            {{- else }}
            - {name: slurm-key, mountPath: /etc/slurm-auth, readOnly: true}
            {{- end }}
            {{- if $munge.slurmConfRef.name }}
            - {name: slurm-conf, mountPath: /etc/slurm, readOnly: true}
            {{- end }}
            - {name: config, mountPath: /etc/sagent, readOnly: true}
            - {name: sshd-config, mountPath: /etc/ssh/sshd_config.d, readOnly: true}
            {{- if $set.jail.enabled }}
            - {name: jail, mountPath: /mnt/jail}
            {{- else }}
            - {name: homes, mountPath: /home}
            - {name: sagent-state, mountPath: /var/lib/sagent/state}
            {{- end }}
            - {name: sagent-team, mountPath: /etc/sagent-team, readOnly: true}
            {{- if $set.workerSsh.keyRef.name }}
            - {name: sagent-worker-key, mountPath: /etc/sagent-worker-key, readOnly: true}
            {{- end }}
            {{- if $set.workerSsh.knownHosts }}
            - {name: sagent-worker-hosts, mountPath: /etc/sagent-worker-hosts, readOnly: true}
            {{- end }}
            {{- if $set.hostKeys.existingSecret }}
            - {name: host-keys, mountPath: /etc/ssh-host-keys, readOnly: true}
            {{- end }}
            {{- if $set.sssdSecret }}
            - {name: sssd, mountPath: /etc/sssd, readOnly: true}
            {{- end }}
            {{- with $set.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes: {{- include "sagent.volumes" (list $ $set) | nindent 8 }}
{{- end }}
