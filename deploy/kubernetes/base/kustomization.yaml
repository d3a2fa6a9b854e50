apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs: {app.kubernetes.io/name: neso}
    includeSelectors: true
resources: [deployment.yaml, services.yaml, models.yaml, disruption.yaml]
images:
  - {name: neso, newTag: cpu}
