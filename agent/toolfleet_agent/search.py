"""Ranks tools for a query, by words (BM25) and by meaning (a small sentence model)."""

import logging
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import bm25s
import numpy as np
import Stemmer
from bm25s.stopwords import STOPWORDS_EN

from toolfleet_agent import embeddings, vector_cache
from toolfleet_agent.embeddings import Vectors
from toolfleet_api.config import Json, digest
from toolfleet_api.text import one_line

MAX_TEXT = 4000  # characters of a description or a query that count
WORDS_WEIGHT = 0.2
NAME_WEIGHT = 0.5
# These two bound a query's time: the tokens that the model reads of it, and again of its sentences together,
# and the terms that are looked up.
QUERY_TOKENS, QUERY_TERMS = 80, 1000
_SENTENCES, _SPLIT_TEXT = 6, 600  # how many sentences, from how many characters, are also ranked for alone
_SENTENCE_END = re.compile(r"(?<=[.?!;])\s+|[\n\u3002\uff01\uff1b\uff1f]+")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Japanese, Chinese, Korean
_WORD = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]{{2,}}")
_STOPWORDS = frozenset(STOPWORDS_EN)
_local = threading.local()  # a stemmer is not safe to share
logging.getLogger("bm25s").setLevel(logging.WARNING)


def _spaced(name: str) -> str:
    return re.sub(r"[_\-/.:]+|(?<=[a-z0-9])(?=[A-Z])", " ", name)


def _terms(text: str) -> list[str]:
    """Stems, and for scripts without spaces each character and each pair of neighbours."""
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english")
    terms: list[str] = []
    for word in _WORD.finditer(_spaced(text).casefold()):
        if run := word[1]:
            terms += [*run, *(run[start : start + 2] for start in range(len(run) - 1))]
        elif word[0] not in _STOPWORDS:
            terms.append(_local.stemmer.stemWord(word[0]))
    return terms


def _standardised(scores: Vectors) -> Vectors:
    standardised: Vectors = (scores - scores.mean()) / (scores.std() or 1)
    return standardised


def _unit(vectors: Vectors) -> Vectors:
    unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)
    return unit


class SearchIndex:
    """`tools` are pairs of a server's name and an MCP tool. `cache` is a file that keeps vectors between processes."""

    def __init__(self, tools: Sequence[tuple[str, Json]], cache: Path | None = None, *, embed: bool = True) -> None:
        self.problem: str | None = None  # why it ranks by words alone
        self._names = [_spaced(f"{server} {tool['name']}").strip() for server, tool in tools]
        self._texts = [
            f"{name}: {tool.get('description') or ''}"[:MAX_TEXT]
            for name, (_, tool) in zip(self._names, tools, strict=True)
        ]
        self._vectors: Vectors | None = None
        self._words = bm25s.BM25()
        if tools:
            self._words.index([_terms(text) or ["-"] for text in self._texts], show_progress=False)
        if tools and embed:
            known = vector_cache.read(cache) if cache else {}
            count = len(known)
            self.embed(known)
            if cache and len(known) > count:
                vector_cache.write(cache, known)

    def embed(self, known: dict[str, Vectors], wanted: Callable[[], bool] = lambda: True) -> list[str]:
        """Adds meaning to the ranking. Takes vectors from `known` and puts new ones there. Returns the keys in use."""
        keys = [digest([embeddings.REVISION, text]) for text in self._texts]
        try:
            embedder = embeddings.embedder()
        except Exception as error:
            self.problem = f"Ranking by words alone, since the search model cannot be loaded: {one_line(str(error))}"
            return keys
        for key, name, text in zip(keys, self._names, self._texts, strict=True):
            if not wanted():
                return keys
            if key not in known:  # a long description would drown out the name
                known[key] = _unit(embedder(text) + NAME_WEIGHT * embedder(name))
        vectors = np.array([known[key] for key in keys])
        self._vectors = _unit(vectors - vectors.mean(axis=0))  # what all tools have in common tells none apart
        return keys

    def search(self, query: str, limit: int = 10) -> list[tuple[int, float]]:
        """Positions in `tools`, with their scores, the best first."""
        query, vectors = query.strip()[:MAX_TEXT], self._vectors
        if not self._texts or not query:
            return []
        scores = self._scores(query, QUERY_TOKENS, vectors)
        # A task of several sentences needs several tools, each of which may suit only one sentence.
        sentences = [part for part in _SENTENCE_END.split(query[:_SPLIT_TEXT]) if len(_terms(part)) > 1][:_SENTENCES]
        if len(sentences) > 1:
            scores += np.max(
                [self._scores(part, QUERY_TOKENS // len(sentences), vectors) for part in sentences], axis=0
            )
        best = np.argsort(-scores, kind="stable")[: max(limit, 0)]
        return [(int(index), float(scores[index])) for index in best if vectors is not None or scores[index] > 0]

    def _scores(self, text: str, tokens: int, vectors: Vectors | None) -> Vectors:
        words: Vectors = self._words.get_scores(_terms(text)[:QUERY_TERMS] or ["?"])
        if vectors is None:
            return words
        meaning = np.einsum("ij,j", vectors, embeddings.embedder()(text, tokens))  # BLAS would start threads
        foreign = sum(len(word[1] or "") for word in _WORD.finditer(text)) / len(text)
        weight = WORDS_WEIGHT + foreign * (1 - 2 * WORDS_WEIGHT)  # the model knows English, and little else
        return weight * _standardised(words) + (1 - weight) * _standardised(meaning)
