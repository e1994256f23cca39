apiVersion: v2
name: foreshock
description: Warns before a node locks up, and names the workload that is causing it
type: application
version: 0.1.0
appVersion: 0.1.0
# The suffix admits versions such as 1.31.2-eks-1.
kubeVersion: ">=1.25.0-0"
