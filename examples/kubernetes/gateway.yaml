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
      # No runAsUser: the image names one, and OpenShift assigns its own.
      securityContext:
        runAsNonRoot: true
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
          args:
            - serve
            - --cluster
            - --authorization-mode=Cluster
            # The image accepts IP addresses, slashgate and slashgate.slashgate.svc by itself. Add an Ingress's host here.
            - --accept-hosts=^slashgate\.slashgate$
            - --listen=:8443
            - --tls-cert-file=/etc/slashgate/tls/tls.crt
            - --tls-private-key-file=/etc/slashgate/tls/tls.key
            - --admin-listen=:8081
            - --admin-tls-cert-file=/etc/slashgate/tls/tls.crt
            - --admin-tls-private-key-file=/etc/slashgate/tls/tls.key
            - --admin-token-file=/etc/slashgate/admin/token
            - --admin-read-only
            - --shutdown-delay=5s
          env:
            # Each replica has its own browser sessions. examples/kubernetes-oidc gives them a store to share.
            - { name: SLASHGATE_SESSION_STORE, value: memory }
          ports:
            - { name: https, containerPort: 8443 }
            - { name: admin, containerPort: 8081 }
          # The health routes need no token.
          readinessProbe:
            httpGet: { path: /readyz, port: admin, scheme: HTTPS }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /livez, port: admin, scheme: HTTPS }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Whole folders, since a subPath would not follow a renewal.
          volumeMounts:
            - { name: tls, mountPath: /etc/slashgate/tls, readOnly: true }
            - { name: admin, mountPath: /etc/slashgate/admin, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: slashgate-tls }
        - name: admin
          secret: { secretName: slashgate-admin }
---
apiVersion: v1
kind: Service
metadata:
  name: slashgate
spec:
  selector: { app: slashgate }
  ports:
    - { name: https, port: 443, targetPort: https }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: slashgate
spec:
  minAvailable: 1
  selector:
    matchLabels: { app: slashgate }
