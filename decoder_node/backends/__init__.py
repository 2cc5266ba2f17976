"""The decoders: FFmpeg in software, NVDEC and oneVPL."""
