# In .env: COMPOSE_FILE=compose.yaml:intel.yaml, and RENDER_GROUP= what `stat -c %g /dev/dri/renderD128` prints.
x-gpu: &gpu
  image: framebus:intel
  devices: [/dev/dri]
  group_add: ["${RENDER_GROUP:?set it to what `stat -c %g /dev/dri/renderD128` prints}"]

services:
  node: &node
    <<: *gpu
    build: &build {args: {BASE: "ubuntu:24.04", GPU: intel}}
    environment: {FRAMEBUS_DEVICE: GPU}
  check: *node
  decoder: *gpu
  subscriber: &same-image {image: "framebus:intel"}
  view: *same-image
  bridge: *same-image
  record: *same-image
  replay: *same-image
  report: {<<: *same-image, build: *build}
