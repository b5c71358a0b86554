# The session store. It writes nothing to disk, so its restart signs everyone out and can never undo a sign-out.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: valkey
spec:
  replicas: 1
  # Two at once would each hold some of the sessions.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: valkey }
  template:
    metadata:
      labels: { app: valkey }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # Valkey's image would start as root. Delete this line on OpenShift, which assigns a user.
        runAsUser: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: valkey
          image: valkey/valkey:9.1-alpine
          command: [valkey-server]
          args: [--requirepass, $(PASSWORD), --save, "", --maxmemory, 256mb]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: { name: valkey, key: password }
          ports:
            - { name: valkey, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: valkey }
            periodSeconds: 2
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 384Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: valkey
spec:
  selector: { app: valkey }
  ports:
    - { name: valkey, port: 6379, targetPort: valkey }
---
# Only the gateway may connect to it, and it may connect to nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: valkey
spec:
  podSelector:
    matchLabels: { app: valkey }
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: 6379
      from:
        - podSelector:
            matchLabels: { app: slashgate }
