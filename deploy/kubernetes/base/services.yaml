apiVersion: v1
kind: Service
metadata:
  name: neso
spec:
  ports:
    - {name: http, port: 8000, targetPort: http, appProtocol: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
# A Service balances connections, so a gRPC client stays on one pod. This name
# gives every ready pod's address, for a gateway's `remote` models to balance requests over.
apiVersion: v1
kind: Service
metadata:
  name: neso-pods
spec:
  clusterIP: None
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
    - {name: metrics, port: 8002, targetPort: metrics}
