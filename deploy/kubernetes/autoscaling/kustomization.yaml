apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, autoscaler.yaml]
patches:
  # The autoscaler owns the count, which a later `kubectl apply` would reset.
  - target: {kind: Deployment, name: neso}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
