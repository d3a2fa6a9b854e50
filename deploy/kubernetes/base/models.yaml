apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: neso-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
