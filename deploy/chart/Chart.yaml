apiVersion: v2
name: drainwell
description: Drains pods before a scale-down, update or eviction removes them
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.33.0-0"
keywords: [downscale, drain, statefulset, autoscaling]
