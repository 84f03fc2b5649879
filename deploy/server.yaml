# The client reads the pods from the Service's EndpointSlices, so it works with or without a cluster IP.
# Headless, the DNS name also gives the pods themselves, for a client that has no Role.
apiVersion: v1
kind: Service
metadata:
  name: slow
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: slow
  ports:
    - name: grpc
      port: 50051
      appProtocol: kubernetes.io/h2c
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slow
spec:
  replicas: 3
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: slow
  template:
    metadata:
      labels:
        app.kubernetes.io/name: slow
    spec:
      # The server's own drain. There is no preStop pause: clients hear at once that a pod is going.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: slow
          image: grpc-steady:0.2.0
          command: [grpc-slow, --listen, "0.0.0.0:50051"]
          ports:
            - name: grpc
              containerPort: 50051
          startupProbe:
            grpc:
              port: 50051
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            grpc:
              port: 50051
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            grpc:
              port: 50051
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
            limits:
              memory: 1Gi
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
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: slow
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: slow
