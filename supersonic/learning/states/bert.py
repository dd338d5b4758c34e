"""The mean of a pretrained encoder's last hidden states. The client names the model and does not hold it."""

import functools
import hashlib
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from supersonic.environment.state import Fitted
from supersonic.learning.states.base import ProgramState
from supersonic.protocol import BadInput, Observation
from supersonic.protocol.folders import require_writable

CHUNK_TOKENS = 512
CHUNKS = 16
"""The most chunks that are embedded. A longer program is sampled evenly from its first chunk to its last."""
_TOKENIZER_LOCK = threading.Lock()  # A tokenizer cannot be shared between threads.


@functools.cache
def _load(name: str) -> tuple[Any, Any, str] | str:
    """Return the tokenizer, the model and a hash of its embeddings, or why loading failed. Failures are cached too."""
    import transformers
    from huggingface_hub.constants import HF_HUB_CACHE

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    reason = ""
    for offline in (True, False):
        options = {"local_files_only": offline, "trust_remote_code": False}
        try:
            if not (offline or os.path.isdir(name)):
                require_writable(Path(HF_HUB_CACHE), "HF_HUB_CACHE" if "HF_HUB_CACHE" in os.environ else "HF_HOME")
            model = transformers.AutoModel.from_pretrained(name, use_safetensors=True, **options).eval()
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            continue
        return (tokenizer, model, hashlib.sha256(model.get_input_embeddings().weight.data.float().numpy()).hexdigest())
    return reason


def problem(name: str) -> str:
    """Return why a model cannot be loaded, or "" if it can."""
    return loaded if isinstance(loaded := _load(name), str) else ""


def _model(name: str) -> tuple[Any, Any, str]:
    loaded = _load(name)
    if isinstance(loaded, str):
        raise BadInput(
            f"the Bert model '{name}' cannot be loaded. Put its config, tokenizer and safetensors weights in a "
            f"folder, and name that with --bert-model (bert_model= in Python). The cause: {loaded}"
        )
    return loaded


class Bert(ProgramState):
    cost = 10
    embeds_text = True

    @classmethod
    def learn(cls, observations: Sequence[Observation], bert_model: str) -> Fitted:
        name = os.path.abspath(bert_model) if os.path.isdir(bert_model) else bert_model
        return Fitted({"model": name, "sha256": _model(name)[2]})

    def _outside_files(self) -> list[str]:
        """A model in a folder may be trained further, or get another tokenizer, and keep its table of embeddings."""
        files = sorted(each for each in Path(self.fitted.config["model"]).glob("*") if each.is_file())
        return [f"{each.name} {each.stat().st_size} {each.stat().st_mtime_ns}" for each in files]

    def embed(self, observation: Observation) -> ArrayLike:
        import torch

        with _TOKENIZER_LOCK, torch.inference_mode():
            name = self.fitted.config["model"]
            tokenizer, model, digest = _model(name)
            if digest != self.fitted.config["sha256"]:
                raise BadInput(f"the Bert model '{name}' has other weights than the client was trained with")
            length = min(CHUNK_TOKENS, tokenizer.model_max_length, model.config.max_position_embeddings)
            split = tokenizer(observation.text, max_length=length, truncation=True, return_overflowing_tokens=True)
            chunks = split["input_ids"]
            chosen = np.unique(np.linspace(0, len(chunks) - 1, CHUNKS).round().astype(int))
            states = [model(input_ids=torch.tensor([chunks[index]])).last_hidden_state[0] for index in chosen]
            return torch.cat(states).mean(0).float().numpy()
