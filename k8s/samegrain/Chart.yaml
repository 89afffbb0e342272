apiVersion: v2
name: samegrain
description: Entity resolution, permanent 64-bit IDs and shard routing over gRPC
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
