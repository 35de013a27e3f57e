apiVersion: v2
name: cgmeter
description: Per-container counters, lock waits and blame, from an agent on every node
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
