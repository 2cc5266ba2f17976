"""The YOLO families. `grid` has the code that they share, and `tasks` that of pose and segmentation."""
