"""Decoding, cropping and scaling on an NVIDIA GPU, with a small binding: FFmpeg's own does not report damage."""
