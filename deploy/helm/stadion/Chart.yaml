apiVersion: v2
name: stadion
description: An orchestrator for dedicated game servers that takes Agones' manifests, SDKs and values
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
