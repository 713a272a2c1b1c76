"""The file of a model that Ollama has pulled, by its tag."""

import json
import os
import re
from pathlib import Path

from llama_watchdog.model.wording import nearest
from llama_watchdog.runtimes.interface import NoSuchModelError

_SERVICES_FOLDERS = ("/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models", "/var/lib/ollama")
_WEIGHTS = "application/vnd.ollama.image.model"


def file_of(tag: str) -> Path:
    """`tag` is as `ollama list` shows it, with or without `:latest`."""
    wanted = tag.lower() if ":" in tag.rpartition("/")[2] else f"{tag.lower()}:latest"
    manifests = _manifests()
    if wanted not in manifests:
        match = nearest(wanted, manifests, cutoff=0.6)
        hint = f"did you mean '{match}'?" if match else "if Ollama keeps its models elsewhere, set OLLAMA_MODELS"
        raise NoSuchModelError(f"there is no such file, and no such model of Ollama's that this user can read; {hint}")
    manifest = manifests[wanted]
    try:
        digests = [
            each["digest"] for each in json.loads(manifest.read_bytes())["layers"] if each["mediaType"] == _WEIGHTS
        ]
    except (ValueError, LookupError, TypeError):
        raise NoSuchModelError("Ollama's manifest of it is damaged; pull it again") from None
    if not digests or not re.fullmatch(r"sha256:[0-9a-f]+", str(digests[0])):
        raise NoSuchModelError("it has no GGUF file: it runs in the cloud, or on MLX")
    return manifest.parents[4] / "blobs" / str(digests[0]).replace(":", "-")


def _manifests() -> dict[str, Path]:
    """By each name that a model goes by, in lower case."""
    chosen = os.environ.get("OLLAMA_MODELS")
    folders = [chosen] if chosen else [*_SERVICES_FOLDERS, str(Path.home() / ".ollama" / "models")]
    names: dict[str, Path] = {}
    for path in (path for folder in folders for path in sorted(Path(folder).glob("manifests/*/*/*/*"))):
        host, owner, model, tag = (part.lower() for part in path.parts[-4:])
        short = model if owner == "library" else f"{owner}/{model}"
        names |= dict.fromkeys((f"{host}/{owner}/{model}:{tag}", f"{short}:{tag}"), path)
    return names
