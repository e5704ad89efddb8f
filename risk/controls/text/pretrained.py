"""Pretrained models, by name from a model hub or from a folder. They run on this machine and bring no code."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from risk import progress
from risk.controls.text.sentiment import TONES
from risk.extras import require_learn
from risk.problems import InputError, first_few

DEFAULT_MODEL = "intfloat/e5-small-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BATCH = 32  # texts
MOST_TOKENS = 512


class Encoder:
    """A sentence-embedding model: texts of similar meaning get nearby vectors."""

    def __init__(self, name: str) -> None:
        require_learn("sentence_transformers", f"the model {name}")
        from sentence_transformers import SentenceTransformer

        with _loading(name, "--model", "or use --model none to learn from the words alone"):
            self._model = SentenceTransformer(name, device="cpu", trust_remote_code=False).to(_precision())
        # E5 was trained with this prefix, which its files do not state.
        self._prompt = "query: " if re.match(r"(multilingual-)?e5-", Path(name).name) else None
        self.name, self.revision = name, _revision(name)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        def encode(batch: list[str]) -> np.ndarray:
            return self._model.encode(batch, prompt=self._prompt, batch_size=BATCH, show_progress_bar=False)

        return _in_batches(encode, texts, "Reading for meaning")


class SentimentModel:
    """A classifier whose labels are negative, positive and perhaps neutral."""

    def __init__(self, name: str) -> None:
        require_learn("transformers", f"the model {name}")
        from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

        remedy = "or leave it out to use the word list"
        with _loading(name, "--sentiment-model", remedy):
            labels = AutoConfig.from_pretrained(name, trust_remote_code=False).id2label
        self.tones = [str(labels[place]).lower() for place in sorted(labels)]
        if not {"negative", "positive"} <= set(self.tones) <= set(TONES):
            wanted = "name one with the labels negative, positive and perhaps neutral"
            raise InputError(f"--sentiment-model {name} has the labels {first_few(self.tones)}; {wanted}")
        with _loading(name, "--sentiment-model", remedy):
            self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            self._model = AutoModelForSequenceClassification.from_pretrained(name, trust_remote_code=False)
        self._model.to(_precision())
        self.name, self.revision = name, _revision(name)

    def __call__(self, texts: Sequence[str]) -> pd.DataFrame:
        """The likeliest `sentiment`, and as `sentiment_score` the probability of positive less that of negative."""
        import torch

        most = min(self._tokenizer.model_max_length, MOST_TOKENS)

        def judge(batch: list[str]) -> np.ndarray:
            inputs = self._tokenizer(batch, padding=True, truncation=True, max_length=most, return_tensors="pt")
            with torch.inference_mode():
                return self._model(**inputs).logits.float().softmax(-1).numpy()

        chances = pd.DataFrame(_in_batches(judge, texts, "Judging sentiment"), columns=self.tones, dtype=float)
        score = chances["positive"] - chances["negative"]
        return pd.DataFrame({"sentiment": chances.idxmax(axis=1), "sentiment_score": score})


def _precision() -> Any:
    """bfloat16 where the processor has it, which is nearly three times as fast and as accurate."""
    import torch

    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # older releases do not tell
    return torch.bfloat16 if capabilities.get("avx512_bf16") else torch.float32


def _revision(name: str) -> str:
    """The commit of a hub's model, whose name may later stand for other weights."""
    from huggingface_hub import try_to_load_from_cache

    if Path(name).is_dir():
        return ""
    cached = try_to_load_from_cache(name if "/" in name else f"sentence-transformers/{name}", "config.json")
    return Path(cached).parent.name if isinstance(cached, str) else ""


@contextmanager
def _loading(name: str, option: str, remedy: str) -> Iterator[None]:
    """Load without the library's progress bars, and turn a failure into a refusal."""
    from transformers.utils import logging

    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        with progress.task(f"Loading {name}"):
            yield
    except Exception as error:  # a hub, a proxy and each format of weights have their own kinds of error
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        check = f"check the name and the connection to the model hub, give {option} a folder with a copy, {remedy}"
        raise InputError(f"the model {name} cannot be loaded ({cause}); {check}") from None
    finally:
        if had_bars:
            logging.enable_progress_bar()


def _in_batches(work: Callable[[list[str]], np.ndarray], texts: Sequence[str], description: str) -> np.ndarray:
    """Texts of like length share a batch, as a batch takes as long as its longest. The file's order has no effect."""
    order = sorted(range(len(texts)), key=lambda place: (len(texts[place]), texts[place]))
    starts, parts = range(0, len(order), BATCH), []
    with progress.task(description, len(starts)) as advance:
        for start in starts:
            parts.append(work([texts[place] for place in order[start : start + BATCH]]))
            advance()
    return np.concatenate(parts)[np.argsort(order)]
