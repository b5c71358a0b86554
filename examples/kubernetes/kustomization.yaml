# kubectl apply -k examples/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: slashgate
resources:
  - rbac.yaml
  - gateway.yaml
# Build the image from the Dockerfile, push it, and name it here.
images:
  - name: slashgate
    newName: slashgate
    newTag: 0.1.0
