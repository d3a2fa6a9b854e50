apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: neso
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: neso}
