# An example site: one street clip, played as four cameras. Edits are picked up while it runs.
model: detr-resnet-50
threshold: 0.9
previews: true # for the profile `view`

x-example: &example {source: /usr/share/framebus/bikes.mp4, live: true, loop: true, fps: 1}

cameras:
  north: *example
  east: *example
  south: *example
  west: *example
  # gate:
  #   source: rtsp://gate.example/stream
  #   user: admin
  #   password: ${GATE_PASSWORD}
  #   fps: 5
