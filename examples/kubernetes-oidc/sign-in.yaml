# A patch of the gateway's Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slashgate
spec:
  template:
    spec:
      containers:
        - name: slashgate
          envFrom:
            - configMapRef: { name: slashgate }
          env:
            - name: SLASHGATE_OIDC_CLIENT_SECRET_FILE
              value: /etc/slashgate/sign-in/client-secret
            - name: SLASHGATE_SESSION_KEY_FILE
              value: /etc/slashgate/sign-in/session-key
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: { name: valkey, key: password }
            - name: SLASHGATE_SESSION_STORE
              value: redis://:$(VALKEY_PASSWORD)@valkey:6379
          volumeMounts:
            - { name: sign-in, mountPath: /etc/slashgate/sign-in, readOnly: true }
      volumes:
        - name: sign-in
          secret: { secretName: slashgate-sign-in }
