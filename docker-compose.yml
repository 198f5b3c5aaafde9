name: lastlook

x-lastlook: &lastlook
  build:
    context: .
    args:
      TORCH: ${TORCH:-}
      TORCH_INDEX: ${TORCH_INDEX:-}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - workspace:/data

x-health: &health
  interval: 30s
  timeout: 20s
  start_period: 60s

services:
  web:
    <<: *lastlook
    command: [lastlook, serve, --port, "8765", --workers, "0", --no-browser]
    environment:
      LASTLOOK_HOME: /data
      LASTLOOK_HOST: 0.0.0.0
      # If this is empty, the server makes a token, keeps it on the volume and prints it in its log.
      LASTLOOK_TOKEN: ${LASTLOOK_TOKEN:-}
    ports:
      - 127.0.0.1:${LASTLOOK_PORT:-8765}:8765
    healthcheck:
      <<: *health
      test: [CMD, lastlook, health]

  worker:
    <<: *lastlook
    command: [lastlook, worker, --wait, "600"]
    environment:
      LASTLOOK_HOME: /data
    # A worker talks only to the volume.
    network_mode: none
    depends_on: [web]
    healthcheck:
      <<: *health
      test: [CMD, lastlook, health, --worker]

volumes:
  workspace:
