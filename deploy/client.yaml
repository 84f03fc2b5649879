# Sends writes for ever. They are never repeated once they may have run, so a lossy rollout shows in its log.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: steady
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: steady
  template:
    metadata:
      labels:
        app.kubernetes.io/name: steady
    spec:
      serviceAccountName: steady
      enableServiceLinks: false
      containers:
        - name: steady
          image: grpc-steady:0.2.0
          command:
            - grpc-steady
            - call
            - kubernetes:///slow:grpc
            - slow.v1.Slow/Post
            - --plaintext
            - --forever
            - --interval=500ms
            - --max-time=2s
            - -d
            - '{"delay": "0.2s"}'
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
            limits:
              memory: 256Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
