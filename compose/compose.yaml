# `docker compose up` here runs the example site. docs/deployment.md takes it on to your own cameras.
# Put your settings in .env, beside this file: the next `up` undoes one that was only on a command line.
name: framebus

# A variable with no value is passed on if it is set. Each service lists its own, so that no other gets its secrets.
x-keys: &keys {FRAMEBUS_SECRET_KEY: null, FRAMEBUS_SERVER_KEY: null, FRAMEBUS_ALLOWED_KEYS: null}
x-common: &common {<<: *keys, FRAMEBUS_LOG_FORMAT: null}
x-nats-login: &nats-login
  FRAMEBUS_NATS_CA:
  FRAMEBUS_NATS_CERT:
  FRAMEBUS_NATS_CREDS:
  FRAMEBUS_NATS_KEY:
  FRAMEBUS_NATS_PASSWORD:
  FRAMEBUS_NATS_PASSWORD_FILE:
  FRAMEBUS_NATS_TOKEN:
  FRAMEBUS_NATS_USER:

x-framebus: &framebus
  environment: *common
  image: framebus:cpu
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 5s
  logging: {driver: json-file, options: {max-size: 10m, max-file: "3"}}

x-build: &build {context: .., dockerfile: compose/Dockerfile}
x-state: &state ${FRAMEBUS_STATE:-/var/lib/framebus/totals}

# Folders and not files, since editors replace a file and a mount would keep the old one.
x-site: &site ${SITE_DIR:-./site}:/etc/framebus:ro
x-passwords: &passwords ./secrets/passwords:/etc/passwords:ro

# Runs `framebus` with one more endpoint: LISTEN_TO, or else the tracker if COMPOSE_PROFILES has it, or else the node.
# The view also listens to the node. But of a cluster it shows nothing else, and takes the history from it too.
x-listen: &listen
  - sh
  - -c
  - |
    case '${COMPOSE_PROFILES:-}' in *track* | *\**) from=tcp://track:5556 ;; *) from=tcp://node:5555 ;; esac
    case "$$1 ${LISTEN_TO:-}" in
      "view nats://"* | "view tls://"*) unset FRAMEBUS_STATE ;;
      view*) set -- "$$@" tcp://node:5555 ;;
    esac
    set -f
    exec framebus "$$@" ${LISTEN_TO:-$$from}
  - sh

# For `docker compose run`. No `up` starts one.
x-tool: &tool
  <<: *framebus
  build: *build
  profiles: [tools]
  scale: 0
  restart: "no"

services:
  node:
    <<: *framebus
    build: *build
    command: >
      infer -c /etc/framebus/site.yaml --publish tcp://0.0.0.0:5555 --http 0.0.0.0:9555
      ${FRAMEBUS_LOG_FORMAT:+--log-format $FRAMEBUS_LOG_FORMAT}
    environment: *keys # a name that is listed here and not set would hide that of secrets.env
    env_file: &secrets [{path: secrets.env, required: false}]
    volumes: &node-volumes [bus:/run/framebus, models:/var/cache/framebus, *site, *passwords]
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

  # Each of these runs if COMPOSE_PROFILES names it. A flag in its …_OPTIONS overrides all else.
  track:
    <<: *framebus
    profiles: [track]
    image: framebus:track
    build: {<<: *build, args: {EXTRAS: track}}
    command: track tcp://node:5555 --publish tcp://0.0.0.0:5556 -c /etc/framebus/site.yaml ${TRACK_OPTIONS:-}
    environment:
      <<: [*common, *nats-login]
      FRAMEBUS_CHANNEL:
      FRAMEBUS_KEEP_DAYS:
      FRAMEBUS_SNAPSHOTS:
      FRAMEBUS_SNAPSHOTS_MB:
      FRAMEBUS_STATE: *state
      FRAMEBUS_TRACK_THRESHOLD:
    volumes: [data:/var/lib/framebus, *site]
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${TRACK_PORT:-5556}:5556"]

  view:
    <<: *framebus
    profiles: [view]
    entrypoint: *listen
    command: view --http 0.0.0.0:8555 -c /etc/framebus/site.yaml ${VIEW_OPTIONS:-}
    environment:
      <<: [*common, *nats-login]
      FRAMEBUS_CHANNEL:
      FRAMEBUS_SNAPSHOTS:
      FRAMEBUS_STATE: *state
      FRAMEBUS_TOKEN:
    volumes: [data:/var/lib/framebus:ro, *site]
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${VIEW_PORT:-8555}:8555"]

  bridge:
    <<: *framebus
    profiles: [bridge]
    entrypoint: *listen
    command: bridge -c /etc/framebus/site.yaml ${BRIDGE_OPTIONS:-}
    environment:
      <<: [*common, *nats-login]
      FRAMEBUS_BROKER:
      FRAMEBUS_CA_FILE:
      FRAMEBUS_CHANNEL:
      FRAMEBUS_DISCOVERY_PREFIX:
      FRAMEBUS_HOME_ASSISTANT:
      FRAMEBUS_MQTT_PASSWORD:
      FRAMEBUS_MQTT_PASSWORD_FILE:
      FRAMEBUS_MQTT_USER:
      FRAMEBUS_NO_DETECTIONS:
      FRAMEBUS_PREFIX:
      FRAMEBUS_SNAPSHOTS:
    volumes: [data:/var/lib/framebus:ro, *site]

  # It does not get FRAMEBUS_KEEP_DAYS, which is the tracker's, or FRAMEBUS_PREVIEWS, which is also an option of a node.
  record:
    <<: *framebus
    profiles: [record]
    command: >
      record ${LISTEN_TO:-tcp://node:5555} --output-dir /var/lib/framebus/recording --keep-days 30 ${RECORD_OPTIONS:-}
    environment:
      <<: [*common, *nats-login]
      FRAMEBUS_CHANNEL:
      FRAMEBUS_KEEP:
      FRAMEBUS_KEEP_MB: ${FRAMEBUS_KEEP_MB:-1000}
      FRAMEBUS_ROTATE_MB:
    volumes: [data:/var/lib/framebus, *site]

  replay:
    <<: *framebus
    profiles: [replay]
    command: replay /var/lib/framebus/recording --publish tcp://0.0.0.0:5557 ${REPLAY_OPTIONS:-}
    environment:
      <<: *common
      FRAMEBUS_LOOP: ${FRAMEBUS_LOOP:-true}
      FRAMEBUS_PATIENCE:
      FRAMEBUS_SPEED:
    volumes: [data:/var/lib/framebus:ro, *site]
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${REPLAY_PORT:-5557}:5557"]

  check:
    <<: *tool
    entrypoint: framebus check -c /etc/framebus/site.yaml --publish tcp://0.0.0.0:5555 --http 0.0.0.0:9555
    environment: *keys
    env_file: *secrets
    volumes: *node-volumes

  report:
    <<: *tool
    entrypoint:
      - sh
      - -c
      - |
        case '${LISTEN_TO:-}' in nats://* | tls://*) from='${LISTEN_TO:-}' ;; *) from=$$0 ;; esac
        exec framebus report "$$from" "$$@"
      - *state
    environment:
      <<: *nats-login
      FRAMEBUS_TIMEZONE: ${FRAMEBUS_TIMEZONE:-${TZ:-}}
      TZ: :/etc/host-localtime # a mount on /etc/localtime would follow that link, and replace the file of UTC
    volumes:
      - data:/var/lib/framebus:ro
      - *site
      - {type: bind, source: /etc/localtime, target: /etc/host-localtime, read_only: true}

volumes:
  bus:
  data:
  models:
