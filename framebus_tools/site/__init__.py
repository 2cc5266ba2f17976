"""`site.yaml`: the long options as keys, and the cameras."""
