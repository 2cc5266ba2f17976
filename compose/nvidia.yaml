# In .env: COMPOSE_FILE=compose.yaml:nvidia.yaml. The host needs the NVIDIA Container Toolkit.
x-gpu: &gpu
  image: framebus:nvidia
  deploy:
    resources: {reservations: {devices: [{driver: nvidia, count: 1, capabilities: [gpu, compute, utility, video]}]}}

services:
  node: &node
    <<: *gpu
    build: &build {args: {GPU: nvidia}}
    environment: {FRAMEBUS_DEVICE: GPU}
  check: *node
  decoder: *gpu
  subscriber: &same-image {image: "framebus:nvidia"}
  view: *same-image
  bridge: *same-image
  record: *same-image
  replay: *same-image
  report: {<<: *same-image, build: *build}
