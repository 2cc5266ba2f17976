# `docker compose up` here runs the example site. docs/deployment.md takes it on to your own cameras.
name: framebus

# Passed on if they are set. docs/deployment.md says how.
x-keys: &keys {FRAMEBUS_SECRET_KEY: null, FRAMEBUS_SERVER_KEY: null, FRAMEBUS_ALLOWED_KEYS: null}

x-framebus: &framebus
  environment: *keys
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
    command: decode --count ${DECODERS_EACH:-1} --health-file /tmp/alive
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

  # Each of these runs with its --profile. For events and counts, the others need LISTEN_TO=tcp://track:5556.
  track:
    <<: *framebus
    profiles: [track]
    image: framebus:track
    build: {context: .., dockerfile: compose/Dockerfile, args: {EXTRAS: track}}
    command: >
      track tcp://node:5555 --publish tcp://0.0.0.0:5556 -c /etc/framebus/site.yaml
      --state /var/lib/framebus/totals
    environment: {<<: *keys, FRAMEBUS_SNAPSHOTS: null}
    volumes: [data:/var/lib/framebus, *site]
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${TRACK_PORT:-5556}:5556"]

  view:
    <<: *framebus
    profiles: [view]
    command: view tcp://node:5555 ${LISTEN_TO:-} --http 0.0.0.0:8555 -c /etc/framebus/site.yaml
    environment: {<<: *keys, FRAMEBUS_TOKEN: null}
    volumes: [*site]
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${VIEW_PORT:-8555}:8555"]

  bridge:
    <<: *framebus
    profiles: [bridge]
    command: bridge ${LISTEN_TO:-tcp://node:5555}
    environment:
      <<: *keys
      FRAMEBUS_BROKER:
      FRAMEBUS_MQTT_USER:
      FRAMEBUS_MQTT_PASSWORD:
      FRAMEBUS_CA_FILE:
    volumes: [*site]

  record:
    <<: *framebus
    profiles: [record]
    command: record ${LISTEN_TO:-tcp://node:5555} --output-dir /var/lib/framebus/recording --keep-mb 1000 --keep-days 30
    volumes: [data:/var/lib/framebus, *site]

  replay:
    <<: *framebus
    profiles: [replay]
    command: replay /var/lib/framebus/recording --publish tcp://0.0.0.0:5557 --loop
    volumes: [data:/var/lib/framebus:ro, *site]
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${REPLAY_PORT:-5557}:5557"]

volumes:
  bus:
  data:
  models:
