# kubectl apply -k examples/kubernetes
# The pods wait for the Secrets slashgate-tls and slashgate-admin. docs/deploying.md has the commands that make them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: slashgate
resources:
  - rbac.yaml
  - gateway.yaml
  - network-policy.yaml
# Build the image from the Dockerfile, push it, and name it here.
images:
  - name: slashgate
    newName: slashgate
    newTag: 0.1.0
