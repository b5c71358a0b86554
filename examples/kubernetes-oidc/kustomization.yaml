# kubectl apply -k examples/kubernetes-oidc
# examples/kubernetes with single sign-on, and Valkey for the sessions. The pods also wait for the Secrets
# slashgate-sign-in and valkey. docs/deploying.md has the commands that make them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: slashgate
resources:
  - ../kubernetes
  - valkey.yaml
  - user-role.yaml
patches:
  - path: sign-in.yaml
    target: { kind: Deployment, name: slashgate }
configMapGenerator:
  # Any flag of docs/reference.md may be added, as its variable.
  - name: slashgate
    literals:
      # Change these four. The redirect URL to register is the external URL with /.slashgate/callback.
      - SLASHGATE_EXTERNAL_URL=https://gateway.example.com
      - SLASHGATE_DOMAIN=gateway.example.com
      - SLASHGATE_OIDC_ISSUER_URL=https://login.example.com
      - SLASHGATE_OIDC_CLIENT_ID=slashgate
      # Links are NAME--NS.DOMAIN, which one wildcard certificate covers.
      - SLASHGATE_ONE_LABEL_HOSTNAMES=true
      - SLASHGATE_OIDC_USERNAME_CLAIM=email
      - SLASHGATE_OIDC_GROUPS_CLAIM=groups
      # The prefixes keep the provider's names apart from those that the cluster already grants rights to.
      - "SLASHGATE_OIDC_USERNAME_PREFIX=oidc:"
      - "SLASHGATE_OIDC_GROUPS_PREFIX=oidc:"
