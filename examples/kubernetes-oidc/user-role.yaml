# Bound to nobody. A RoleBinding to it opens the services of that namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slashgate-user
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    verbs: ["*"]
