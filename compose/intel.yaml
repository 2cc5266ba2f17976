# RENDER_GROUP=$(stat -c %g /dev/dri/renderD128) docker compose -f compose.yaml -f intel.yaml up
x-gpu: &gpu
  image: framebus:intel
  devices: [/dev/dri]
  group_add: ["${RENDER_GROUP:?set it to what `stat -c %g /dev/dri/renderD128` prints}"]

services:
  node:
    <<: *gpu
    build: {args: {BASE: "ubuntu:24.04", GPU: intel}}
    environment: {FRAMEBUS_DEVICE: GPU}
  decoder: *gpu
  subscriber: &same-image {image: "framebus:intel"}
  view: *same-image
  bridge: *same-image
  record: *same-image
  replay: *same-image
