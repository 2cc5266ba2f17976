"""The families of detectors: ours, a file each, and the plug-ins of other packages."""
