{{/*
Checks against the live cluster, for changes that Kubernetes would refuse, or
get wrong, halfway through an upgrade. `helm template` sees no cluster, and passes.
*/}}

{{/* Takes (list $ SET). */}}
{{- define "sagent.checkClusterIP" -}}
{{- $namespace := (first .).Release.Namespace -}}
{{- $set := last . -}}
{{- $spec := $set.service.spec -}}
{{- $type := $spec.type | default "ClusterIP" -}}
{{- $wanted := $spec.clusterIP | default (first ($spec.clusterIPs | default list)) | default "" -}}
{{- if and (eq $wanted "None") (ne $type "ClusterIP") -}}
  {{- fail (printf "%s.service.spec has clusterIP: None and type: %s, but only a ClusterIP Service can be headless. Drop one of them." $set.path $type) -}}
{{- end -}}
{{- $live := lookup "v1" "Service" $namespace $set.name | dig "spec" "clusterIP" "" -}}
{{- if and $live (ne $live $wanted) (or $wanted (eq $live "None")) (ne $type "ExternalName") -}}
  {{- fail (printf `Kubernetes cannot change the clusterIP of Service %s from %s to %s in place. Nothing has been changed. To go on:
  1. kubectl --namespace %s delete service %s
  2. Run this helm command again.
The pods keep running. Connections through the Service may drop, and a load balancer may get a new address.`
    $set.name $live ($wanted | default "an assigned address") $namespace $set.name) -}}
{{- end -}}
{{- end -}}

{{/*
A StatefulSet ends a pod before it starts the next, and a kubelet starts none whose volume it cannot find.
A volume that the pods have already is let through, or nothing could be changed until it is fixed.
Takes (list $ SET).
*/}}
{{- define "sagent.checkVolumes" -}}
{{- $root := first . -}}
{{- $set := last . -}}
{{- $live := lookup "apps/v1" "StatefulSet" $root.Release.Namespace $set.name -}}
{{- if and (dig "status" "readyReplicas" 0 $live) $set.replicas (ne $set.updateStrategy.type "OnDelete") -}}
  {{- $old := list -}}
  {{- range $live.spec.template.spec.volumes }}{{ $old = append $old (include "sagent.source" .) }}{{ end -}}
  {{- range include "sagent.volumes" . | fromYamlArray -}}
    {{- $lack := include "sagent.lack" (list $root $set .) -}}
    {{- if and $lack (not (has (include "sagent.source" .) $old)) -}}
      {{- fail (printf "%s The upgrade would replace the pods of %s with ones that cannot start. Nothing has been changed. Correct the name, or make it first, or set %s.updateStrategy.type to OnDelete."
        $lack $set.name $set.path) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
A claim that no class serves stays pending, and so would the pod that replaces a working one.
Takes (list $ SET).
*/}}
{{- define "sagent.checkNewState" -}}
{{- $root := first . -}}
{{- $set := last . -}}
{{- $namespace := $root.Release.Namespace -}}
{{- $claims := include "sagent.claims" $root | fromJson -}}
{{- $state := get $claims $set.accountsClaim -}}
{{- $isUp := lookup "apps/v1" "StatefulSet" $namespace $set.name | dig "status" "readyReplicas" 0 -}}
{{- if and $isUp $set.replicas (ne $set.updateStrategy.type "OnDelete") (not $set.jail.enabled)
  $state (not $state.storageClassName) (not (lookup "v1" "PersistentVolumeClaim" $namespace $set.accountsClaim)) -}}
  {{- $homesClass := lookup "v1" "PersistentVolumeClaim" $namespace $set.claim | dig "spec" "storageClassName" "" -}}
  {{- $default := "" -}}
  {{- if hasKey $claims $set.claim -}}
    {{- /* The chart's own claim got the default class, so there is no need for the right to list classes. */ -}}
    {{- $default = $homesClass -}}
  {{- end -}}
  {{- if not $default -}}
    {{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items -}}
      {{- if eq (dig "metadata" "annotations" "storageclass.kubernetes.io/is-default-class" "" .) "true" }}{{ $default = .metadata.name }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- $doubt := "" -}}
  {{- if not $default -}}
    {{- $doubt = "the cluster has no default storage class" -}}
  {{- else if and (has "ReadWriteMany" $state.accessModes) (ne $default $homesClass) -}}
    {{- $doubt = printf "the default storage class, %s, may not offer ReadWriteMany" $default -}}
  {{- end -}}
  {{- with $doubt -}}
    {{- fail (printf "The pods of %s need a new claim for their accounts and host keys, %s, and %s. The next pod could wait for it for ever. Nothing has been changed. Name a class in %s.storageClassName, or a claim in %s.existingClaim."
      $set.name $set.accountsClaim . $state.path $state.path) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes (list $ NAME CLAIM-VALUES). */}}
{{- define "sagent.checkClaim" -}}
{{- $name := index . 1 -}}
{{- $claim := index . 2 -}}
{{- with (lookup "v1" "PersistentVolumeClaim" (first .).Release.Namespace $name).spec -}}
  {{- $class := .storageClassName | default "" -}}
  {{- if or (ne (toJson .accessModes) (toJson $claim.accessModes)) (and $claim.storageClassName (ne $class ($claim.storageClassName | default ""))) -}}
    {{- fail (printf "Kubernetes cannot change the access modes (%s) or the storage class (%q) of the claim %s. Nothing has been changed. Make a new claim, copy the files to it, and name it in %s.existingClaim."
      (join ", " .accessModes) $class $name $claim.path) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
Helm 3 patches ports by their number alone. Where one is on two protocols, it
drops or mixes up ports in silence. A server-side apply, as Helm 4's, does not.
Takes (list $ KIND NAME WANTED-PORTS).
*/}}
{{- define "sagent.checkTwinPorts" -}}
{{- $namespace := (first .).Release.Namespace -}}
{{- $kind := index . 1 -}}
{{- $name := index . 2 -}}
{{- $wanted := index . 3 -}}
{{- $isService := eq $kind "Service" -}}
{{- with lookup (ternary "v1" "apps/v1" $isService) $kind $namespace $name -}}
  {{- $live := .spec.ports | default list -}}
  {{- if not $isService }}{{ $live = (first .spec.template.spec.containers).ports | default list }}{{ end -}}
  {{- $isApplied := false -}}
  {{- range .metadata.managedFields }}{{ $isApplied = or $isApplied (and (eq .manager "helm") (eq .operation "Apply")) }}{{ end -}}
  {{- $hasTwins := false -}}
  {{- range $ports := list $live $wanted -}}
    {{- $numbers := list -}}
    {{- range $ports }}{{ $numbers = append $numbers (.port | default .containerPort | int) }}{{ end -}}
    {{- $hasTwins = or $hasTwins (lt (len (uniq $numbers)) (len $ports)) -}}
  {{- end -}}
  {{- $differs := ne (len $live) (len $wanted) -}}
  {{- range $i, $port := $wanted -}}
    {{- range $field, $value := $port -}}
      {{- $differs = or $differs (ne (toJson $value) (get (index $live $i) $field | toJson)) -}}
    {{- end -}}
  {{- end -}}
  {{- if and $hasTwins $differs (not $isApplied) -}}
    {{- fail (printf `This Helm cannot change the ports of %s %s in place, since one number is on two protocols. Nothing has been changed. To go on:
  1. kubectl --namespace %s delete %s %s%s
  2. Run this helm command again.` $kind $name $namespace (lower $kind) $name (ternary "" " --cascade=orphan" $isService)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
