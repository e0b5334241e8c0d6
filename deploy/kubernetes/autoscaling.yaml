# Needs KEDA, and a Prometheus that scrapes the server's /metrics.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: worker }
  minReplicaCount: 1
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # The queue empties between the rounds of a bisection, and a stopped build starts over.
        scaleDown: { stabilizationWindowSeconds: 900 }
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # Running jobs count, or busy workers would be taken for spare ones. Every server reports
        # the same queue, hence `max`.
        query: sum(max by (project) (opwatch_jobs_waiting)) + sum(max by (project) (opwatch_jobs_running))
        # Jobs for each worker: keep it equal to --jobs.
        threshold: "1"
