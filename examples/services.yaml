# Three ways to say where a service is. Run: slashgate serve -f examples/services.yaml

# A selector and pods. Each pod's address is an annotation.
apiVersion: v1
kind: Service
metadata:
  name: site
spec:
  selector:
    app: site
  ports:
    - name: http
      port: 80
      targetPort: app
---
apiVersion: v1
kind: Pod
metadata:
  name: site-0
  labels:
    app: site
  annotations:
    slashgate/address: 127.0.0.1
spec:
  containers:
    - name: app
      ports:
        - name: app
          containerPort: 3000
---
# An EndpointSlice, with a readiness probe from a setting.
apiVersion: v1
kind: Service
metadata:
  name: api
  annotations:
    slashgate/health-path: /healthz
spec:
  ports:
    - name: http
      port: 80
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: api-1
  labels:
    kubernetes.io/service-name: api
addressType: IPv4
ports:
  - name: http
    port: 3001
endpoints:
  - addresses: [127.0.0.1]
---
# A DNS name.
apiVersion: v1
kind: Service
metadata:
  name: docs
  annotations:
    slashgate/host: backend
spec:
  type: ExternalName
  externalName: localhost
  ports:
    - name: http
      port: 3002
