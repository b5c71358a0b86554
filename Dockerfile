# test/system/install/compose.test.js runs these steps as processes, and fails on an instruction that it does not know.
FROM node:22-alpine AS build
WORKDIR /app
COPY package.json package-lock.json ./
# The prepare script would build before the sources are here.
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json rolldown.config.js ./
COPY src src
RUN npm run build
RUN npm prune --omit=dev --ignore-scripts --no-audit --no-fund
RUN find node_modules dist -type f \( -name '*.map' -o -name '*.tsbuildinfo' -o -name '*.d.ts' -o -name '*.d.cts' -o -name '*.d.mts' \) -delete

FROM node:22-alpine
WORKDIR /app
# A published port does not reach a container's loopback. The admin listener stays there unless it is asked for.
# The port is usually published on the host's loopback, which a web page could reach by DNS rebinding.
ENV NODE_ENV=production SLASHGATE_LISTEN=0.0.0.0:8080 SLASHGATE_HOST_CHECK=true
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY package.json LICENSE ./
COPY examples examples
# The base image's user "node". Kubernetes' runAsNonRoot can check only a number.
USER 1000:1000
EXPOSE 8080 8081
ENTRYPOINT ["node", "/app/dist/bin/main.js"]
CMD ["demo"]
