apiVersion: v2
name: sagent
description: Login nodes for a Slurm cluster, with the controller inside or outside Kubernetes
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [slurm, hpc, ssh]
