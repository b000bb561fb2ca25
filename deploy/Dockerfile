# UNTESTED: this image has never been built. Its npm steps are those that `npm run test:package` runs.
#
#   docker build -f deploy/Dockerfile -t topicmux .
#   docker run -d --name topicmux -p 127.0.0.1:4884:4884 -v topicmux:/data --stop-timeout 60 topicmux
#   docker exec topicmux cat /data/admin.key

# The full image has the compiler that better-sqlite3 needs when it cannot download a binary.
FROM node:24-bookworm AS build
WORKDIR /app
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:24-bookworm-slim
COPY --from=build /app/package.json /app/LICENSE /app/deploy/healthcheck.mjs /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
RUN chmod +x /app/dist/gateway/cli/main.js \
  && ln -s /app/dist/gateway/cli/main.js /usr/local/bin/topicmux \
  && install -d -o node -g node -m 0700 /data
USER node
ENV TOPICMUX_DATA=/data TOPICMUX_HOST=0.0.0.0
VOLUME /data
EXPOSE 4884
HEALTHCHECK CMD ["node", "/app/healthcheck.mjs"]
ENTRYPOINT ["topicmux"]
CMD ["serve"]
