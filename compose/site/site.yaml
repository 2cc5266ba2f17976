# An example site: one street clip, played as four cameras. Edits are picked up while it runs.
model: detr-resnet-50
threshold: 0.9
previews: true # for the profile `view`

x-example: &example
  source: /usr/share/framebus/bikes.mp4
  live: true
  loop: true
  fps: 1
  # What the profile `track` counts. Points are fractions of the frame.
  lines: {middle: [[0.5, 0], [0.5, 1]]}
  zones: {street: [[0, 0.4], [1, 0.4], [1, 1], [0, 1]]}

cameras:
  north: *example
  east: *example
  south: *example
  west: *example
  # gate:
  #   source: rtsp://gate.example/stream
  #   user: admin
  #   password_file: /etc/passwords/gate # the file ../secrets/passwords/gate
  #   fps: 5
