#!/bin/sh
# Makes the certificate and tokens that docker-compose.yml mounts, in ./.secrets. A file that is there already is kept.
set -eu
# The folder keeps the machine's other users out. Its files are readable, since the containers run as other users too.
mkdir -p .secrets
chmod 700 .secrets
cd .secrets
umask 022

token=$(openssl rand -hex 32)
[ -s admin-token ] || echo "$token" >admin-token
token=$(openssl rand -hex 32)
[ -s tokens.csv ] || echo "$token,me,1" >tokens.csv

# It is no authority, so to trust it is to trust these names alone.
if [ ! -s tls.crt ]; then
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout tls.key -out tls.crt -config /dev/stdin <<END
[req]
prompt = no
distinguished_name = subject
x509_extensions = extensions
[subject]
CN = slashgate
[extensions]
basicConstraints = critical, CA:FALSE
extendedKeyUsage = serverAuth
subjectAltName = DNS:localhost, DNS:*.default.localhost, DNS:gateway, IP:127.0.0.1
END
  chmod 644 tls.key
fi
