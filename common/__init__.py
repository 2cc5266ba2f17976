"""What the decoders and the inference node share."""

import os

# Nothing here multiplies large matrices with numpy, and OpenBLAS would start a thread a core in every process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
