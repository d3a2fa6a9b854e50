apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: neso
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: neso}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric: {name: neso_queue_depth} # see prometheus-adapter.yaml
        target: {type: AverageValue, averageValue: "4"}
  behavior:
    # An empty queue does not say how much room is left, so pods go one at a time.
    scaleDown:
      stabilizationWindowSeconds: 300
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
