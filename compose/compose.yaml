# `docker compose up` here runs the example site. docs/deployment.md takes it on to your own cameras.
name: framebus

x-framebus: &framebus
  image: framebus:cpu
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 5s
  logging: {driver: json-file, options: {max-size: 10m, max-file: "3"}}

# The folder and not the file, since editors replace a file and a mount would keep the old one.
x-site: &site ${SITE_DIR:-./site}:/etc/framebus:ro

services:
  node:
    <<: *framebus
    build: {context: .., dockerfile: compose/Dockerfile}
    command: infer -c /etc/framebus/site.yaml --publish tcp://0.0.0.0:5555 --http 0.0.0.0:9555
    env_file: [{path: secrets.env, required: false}]
    volumes: [bus:/run/framebus, models:/var/cache/framebus, *site]
    ports:
      - ${LISTEN_ADDRESS:-127.0.0.1}:${PUBLISH_PORT:-5555}:5555
      - ${LISTEN_ADDRESS:-127.0.0.1}:${HTTP_PORT:-9555}:9555
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9555/readyz', timeout=4)"]
      interval: 10s
      timeout: 5s
      start_period: 10m # the first start downloads and compiles the model

  decoder:
    <<: *framebus
    command: decode --health-file /tmp/alive
    scale: ${DECODERS:-4}
    volumes: [bus:/run/framebus, *site]
    healthcheck:
      test: find /tmp/alive -newermt '-10 seconds' | grep -q .
      interval: 10s
      start_period: 30s

  subscriber:
    <<: *framebus
    entrypoint: python /usr/share/framebus/subscriber.py tcp://node:5555
    stop_signal: SIGKILL # it has nothing to save, and no handler

volumes:
  bus:
  models:
