# Debian's NATS server, which is the one that framebus is tested with.
ARG BASE=debian:12-slim
FROM ${BASE}
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
    && apt-get install -y --no-install-recommends nats-server \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/jetstream
USER 10001
# After SIGTERM, it ends with status 1.
STOPSIGNAL SIGINT
ENTRYPOINT ["nats-server", "--jetstream", "--store_dir", "/var/lib/jetstream"]
