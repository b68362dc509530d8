"""The sentence model behind tool search. `python -m toolfleet_agent.embeddings DIRECTORY` downloads it."""

import functools
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import numpy.typing as npt
from tokenizers import Tokenizer, Truncation

Vectors = npt.NDArray[np.float32]

REPOSITORY = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers' model as ONNX; Apache-2.0
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENIZER, WEIGHTS = "tokenizer.json", "onnx/model_quantized.onnx"
DIRECTORY_VARIABLE = "TOOLFLEET_SEARCH_MODEL"
MAX_TOKENS = 128  # what the model was trained on
_TOKEN_LENGTH = 16  # characters; more than tokens have on average


def _from_hub(file: str) -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download(REPOSITORY, file, revision=REVISION)  # at a fixed commit, a cached file needs no network


def _path(file: str) -> str:
    directory = os.environ.get(DIRECTORY_VARIABLE)
    return str(Path(directory, file)) if directory else _from_hub(file)


class Embedder:
    def __init__(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and must be off before the import
        import onnxruntime

        self._tokenizer = Tokenizer.from_file(_path(TOKENIZER)).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the default is one for each of the node's cores, whatever the pod's limit
        self._session = onnxruntime.InferenceSession(_path(WEIGHTS), options, ["CPUExecutionProvider"])

    def __call__(self, text: str, tokens: int = MAX_TOKENS) -> Vectors:
        """Reads only the first `tokens`, since its time grows with them.

        One text at a time: in a batch, quantisation would let each vector depend on its neighbours.
        """
        encoded = self._tokenizer.encode(text[: tokens * _TOKEN_LENGTH], padding=None, truncation=Truncation(tokens))
        ids = np.array([encoded.ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: Vectors = self._session.run(None, inputs)[0][0].mean(axis=0)
        vector /= np.linalg.norm(vector)
        return vector


embedder = functools.cache(Embedder)


def download(directory: Path) -> None:
    for file in (TOKENIZER, WEIGHTS):
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_from_hub(file), directory / file)


if __name__ == "__main__":
    download(Path(sys.argv[1]))
