apiVersion: apps/v1
kind: Deployment
metadata:
  name: slashgate
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app: slashgate }
  template:
    metadata:
      labels: { app: slashgate }
    spec:
      serviceAccountName: slashgate
      enableServiceLinks: false
      # More than --shutdown-delay and --shutdown-timeout together.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: slashgate }
      containers:
        - name: slashgate
          image: slashgate
          # Clients send cluster tokens, so add --tls-cert-file and its key unless TLS ends right in front.
          args:
            - serve
            - --cluster
            - --authorization-mode=Cluster
            # The image accepts IP addresses, slashgate and slashgate.slashgate.svc by itself. Add an Ingress's host here.
            - --accept-hosts=^slashgate\.slashgate$
            - --listen=:8080
            - --admin-listen=:8081
            - --admin-read-only
            - --shutdown-delay=5s
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 8081 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /livez, port: admin }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: slashgate
spec:
  selector: { app: slashgate }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: slashgate
spec:
  minAvailable: 1
  selector:
    matchLabels: { app: slashgate }
