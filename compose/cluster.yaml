# NATS, several hosts that share the example site's cameras, and the page. See docs/deployment.md.
# In .env: COMPOSE_FILE=cluster.yaml. It takes the place of compose.yaml.
name: framebus-cluster

x-cluster: &cluster ${FRAMEBUS_CLUSTER:-nats://nats}

# A variable with no value is passed on if it is set.
x-login: &login
  FRAMEBUS_NATS_CA:
  FRAMEBUS_NATS_CERT:
  FRAMEBUS_NATS_CREDS:
  FRAMEBUS_NATS_KEY:
  FRAMEBUS_NATS_PASSWORD:
  FRAMEBUS_NATS_PASSWORD_FILE:
  FRAMEBUS_NATS_TOKEN:
  FRAMEBUS_NATS_USER:

x-container: &container
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 5s
  logging: {driver: json-file, options: {max-size: 10m, max-file: "3"}}

x-site: &site ${SITE_DIR:-./site}:/etc/framebus:ro
x-build: &build {context: .., dockerfile: compose/Dockerfile, args: {EXTRAS: track}}

x-framebus: &framebus
  <<: *container
  image: framebus:track
  environment: *login
  volumes: [*site]

# For `docker compose run`. No `up` starts one.
x-tool: &tool
  <<: *framebus
  build: *build
  profiles: [tools]
  scale: 0
  restart: "no"

services:
  nats:
    <<: *container
    image: framebus-nats
    build: {context: .., dockerfile: compose/nats.Dockerfile}
    scale: ${LOCAL_NATS:-1}
    volumes: [nats:/var/lib/jetstream]
    ports: ["127.0.0.1:${NATS_PORT:-4222}:4222"] # it asks for no login

  host:
    <<: *framebus
    build: *build
    command: run -c /etc/framebus/site.yaml --track --bus /tmp/bus --http 9555 --format none
    scale: ${HOSTS:-3}
    depends_on: [nats] # so that NATS stops last, and gets the last events
    stop_grace_period: 15s # to hand the cameras over
    environment:
      <<: *login
      FRAMEBUS_CAPACITY:
      FRAMEBUS_CLUSTER: *cluster
      FRAMEBUS_KEEP_DAYS:
      FRAMEBUS_LOG_FORMAT:
    env_file: [{path: secrets.env, required: false}]
    # The cache has the models, and the events that NATS has not taken yet. Each host locks a folder of those.
    volumes: [cache:/var/cache/framebus, *site, ./secrets/passwords:/etc/passwords:ro]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9555/readyz', timeout=4)"]
      interval: 10s
      timeout: 5s
      start_period: 10m # the first start downloads and compiles the model

  view:
    <<: *framebus
    command: [view, --from, *cluster, --http, "0.0.0.0:8555", -c, /etc/framebus/site.yaml]
    environment: {<<: *login, FRAMEBUS_LOG_FORMAT: null, FRAMEBUS_TOKEN: null}
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${VIEW_PORT:-8555}:8555"]

  status:
    <<: *tool
    entrypoint: [framebus, status, --cluster, *cluster]

  report:
    <<: *tool
    entrypoint: [framebus, report, *cluster]
    environment:
      <<: *login
      FRAMEBUS_TIMEZONE: ${FRAMEBUS_TIMEZONE:-${TZ:-}}
      TZ: :/etc/host-localtime # a mount on /etc/localtime would follow that link, and replace the file of UTC
    volumes:
      - *site
      - {type: bind, source: /etc/localtime, target: /etc/host-localtime, read_only: true}

volumes:
  cache:
  nats:
