"""The decoding back ends: FFmpeg in software, NVDEC and oneVPL."""
