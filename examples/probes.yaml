# Probes and hooks for an app on port 3000. docs/probes.md walks through it.
#   node examples/backend.js 3000
#   slashgate serve -f examples/probes.yaml
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector:
    app: web
  ports:
    - name: http
      port: 80
      targetPort: app
---
apiVersion: v1
kind: Pod
metadata:
  name: web-0
  labels:
    app: web
  annotations:
    slashgate/address: 127.0.0.1
spec:
  containers:
    - name: app
      ports:
        - name: app
          containerPort: 3000
      startupProbe:
        tcpSocket:
          host: localhost # dialled in place of the pod's address
          port: 3000 # the containerPort by number
        periodSeconds: 1
        failureThreshold: 30
      readinessProbe:
        httpGet:
          path: /healthz
          port: app # by name
        periodSeconds: 1
      livenessProbe: # its events count up: (1/3, will be ignored), (2/3, will be ignored), (3/3)
        httpGet:
          path: /healthz # the port is left out, since there is only one
        periodSeconds: 2
      lifecycle:
        preStop: # built as a probe is: GET /preStop, with its header
          httpGet:
            path: /preStop
            httpHeaders:
              - name: X-Reason
                value: draining
