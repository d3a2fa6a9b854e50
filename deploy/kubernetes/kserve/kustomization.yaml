apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [runtime.yaml]
images:
  - {name: neso, newTag: cpu}
