{{- define "cgmeter.name" -}}
{{- ternary .Release.Name (printf "%s-cgmeter" .Release.Name) (contains "cgmeter" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "cgmeter.selector" -}}
app.kubernetes.io/name: cgmeter
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "cgmeter.labels" -}}
{{ include "cgmeter.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}

{{- define "cgmeter.metadata" -}}
name: {{ include "cgmeter.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "cgmeter.labels" . | nindent 2 }}
{{- end -}}

{{- define "cgmeter.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- if and (hasKey $config "spool") (or (not (kindIs "map" $config.spool)) (hasKey $config.spool "dir")) -}}
{{- fail "config.spool.dir is the chart's to set; choose the node's directory with spool.hostPath" -}}
{{- end -}}
{{- $_ := set $config "listen" (printf ":%d" (int .Values.port)) -}}
{{- $_ := set $config "paths" (dict "root" "/host" "cgroup" "/host/sys/fs/cgroup") -}}
{{- $_ := set $config "spool" (merge (dict "dir" "/var/lib/cgmeter") ($config.spool | default dict)) -}}
{{- if .Values.profile.enabled -}}
{{- $_ := set $config "profile" (mergeOverwrite (dict "enabled" true) ($config.profile | default dict)) -}}
{{- else if $config.profile -}}
{{- fail "config.profile needs the privileges that profile.enabled grants; set that too" -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{- /* With rollOnConfigChange each configuration has a ConfigMap of its own, so that pods which have
not been replaced yet do not reload it. */ -}}
{{- define "cgmeter.configMapName" -}}
{{- include "cgmeter.name" . -}}
{{- if .Values.rollOnConfigChange }}-{{ include "cgmeter.config" . | sha256sum | trunc 10 }}{{ end -}}
{{- end -}}

{{- /* Not empty if the agent watches the API. */ -}}
{{- define "cgmeter.usesApi" -}}
{{- $enabled := (.Values.config | default dict).kubernetes -}}
{{- if kindIs "map" $enabled }}{{ $enabled = $enabled.enabled }}{{ end -}}
{{- if not (has (toString $enabled | lower) (list "false" "off" "no")) }}yes{{ end -}}
{{- end -}}

{{- /* Mounts below a host path, such as the controllers of cgroup v1, need a word of their own. */ -}}
{{- define "cgmeter.readOnly" -}}
readOnly: true
{{- if semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version }}
recursiveReadOnly: IfPossible
{{- end -}}
{{- end -}}
