# What `framebus demo` counts. Each camera is one shot of its clip.
cameras:
  traffic:
    lines:
      gap: {points: [[0.6, 1], [0.6, 0.15]], classes: [person]}
  junction:
    zones:
      kerb: {points: [[0.52, 0.55], [0.85, 0.55], [0.85, 1], [0.52, 1]], classes: [bicycle]}
  street:
    lines:
      crossing: {points: [[0.11, 0.9], [0.11, 0.2]], classes: [car, truck]}
  pavement:
    lines:
      path: {points: [[0.55, 1], [0.55, 0.15]], classes: [person]}
