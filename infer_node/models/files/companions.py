"""The files that may be read along with a model. Finding them needs no OpenVINO."""

import re
from pathlib import Path


def companion_files(path: Path) -> list[Path]:
    """Weights, metadata and labels. They need not exist."""
    weights = [path.with_suffix(suffix) for suffix in (".bin", ".onnx.data", ".onnx_data")]
    metadata = [metadata_folder(path) / name for name in ("metadata.yaml", "config.json", "preprocessor_config.json")]
    return weights + metadata + labels_files(path)


def labels_files(path: Path) -> list[Path]:
    files = sorted(file for file in path.parent.glob("[!.]*") if file.suffix in (".txt", ".names", ".labels"))
    own = [file for file in files if file.stem == path.stem]
    named = [file for file in files if re.search("(?i)label|classes|names", file.name)]
    return own or named or [file for file in files if file.stem == "alphabet"]


def metadata_folder(path: Path) -> Path:
    """The model's own, or the one above an `onnx` folder, where Hugging Face keeps its exports."""
    return path.parent.parent if path.parent.name == "onnx" else path.parent
