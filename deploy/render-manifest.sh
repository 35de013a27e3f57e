#!/bin/bash
# Prints the plain manifest: the chart with its default values, and a namespace for it.
set -euo pipefail
cat <<'YAML'
# Generated from deploy/chart by `make manifest`. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: cgmeter
  labels:
    # Host paths and capabilities are beyond the baseline Pod Security level.
    pod-security.kubernetes.io/enforce: privileged
YAML
# The oldest version that the chart supports, so that every cluster knows all the fields.
helm template cgmeter "$(dirname "$0")/chart" --namespace cgmeter --kube-version 1.25.0 |
    grep -vE '^(# Source: |$)|helm\.sh/chart:|app\.kubernetes\.io/managed-by:'
