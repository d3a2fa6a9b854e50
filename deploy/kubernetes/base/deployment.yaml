apiVersion: apps/v1
kind: Deployment
metadata:
  name: neso
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8002"}
    spec:
      # Above the exit delay plus the exit time-out.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: neso}
      containers:
        - name: neso
          image: neso
          args:
            - serve
            - --model-repository=/models
            # A stopping pod serves on until every node has dropped it from the Service.
            - --exit-delay-secs=10
            - --exit-timeout-secs=30
          envFrom:
            # May hold NESO_API_KEY, and the credentials of an s3://, gs:// or as:// repository.
            - secretRef: {name: neso, optional: true}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          # The ports open once the models have loaded, which may take ten minutes.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: neso-models, readOnly: true}
        - name: scratch
          emptyDir: {}
