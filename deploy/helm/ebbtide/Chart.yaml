apiVersion: v2
name: ebbtide
description: A distributed SQL engine for spot machines
type: application
version: 0.3.0
appVersion: 0.3.0
# For the planner's preStop sleep, which needs no shell in the image.
kubeVersion: ">=1.30.0-0"
