"""Whisper (Radford and others, 2022) from transformers, decoded greedily in batches, with word times."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from gpuspk.constants import RATE
from gpuspk.errors import UserError
from gpuspk.ops.dtw import first_frames

MODELS = {"cpu": "openai/whisper-small", "cuda": "openai/whisper-large-v3-turbo"}
WINDOW, FRAME = 30 * RATE, RATE // 50  # samples
NO_SPEECH, UNSURE = 0.6, -1.0  # Whisper's own test for silence: so likely no speech, and so low a mean log-probability
FEW = 5  # tokens; what it says to silence, such as "you", is short and may be sure
OWN_LANGUAGE = 0.95  # the chance from which a window leaves the recording's language, if it is at least half full
LOOP_TOKENS, LOOP_TIMES = 12, 3  # text that repeats itself for so many tokens, and so many times, is a loop
UNSPACED = ("zh", "ja", "th", "lo", "my", "km", "yue")


class Word(NamedTuple):
    start: float
    end: float
    text: str  # with the space before it
    probability: float


class Heard(NamedTuple):
    """One window, with times from its start."""

    language: str
    words: list[Word]


def check_installed() -> None:
    if not find_spec("transformers"):
        raise UserError('--transcribe needs transformers. Install it with `pip install ".[transcribe]"`.')


class Whisper:
    """`name` is a model on Hugging Face or a folder. Without a `language`, it is detected."""

    def __init__(self, name: str | None, device: torch.device, language: str | None = None) -> None:
        check_installed()
        from transformers import WhisperForConditionalGeneration, WhisperProcessor
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE
        from transformers.utils.logging import disable_progress_bar

        self.name, self.device = name or MODELS[device.type], device
        dtype = torch.float32 if device.type == "cpu" else torch.float16
        disable_progress_bar()
        try:
            processor = WhisperProcessor.from_pretrained(self.name)
            model = WhisperForConditionalGeneration.from_pretrained(self.name, dtype=dtype, use_safetensors=True)
        except (OSError, ValueError, TypeError) as error:
            raise UserError(
                f"The Whisper model {self.name} cannot be had: {' '.join(str(error).split())[:200]} "
                "Check the network, or name a folder that holds one in transcribe.model."
            ) from None
        self._model: Any = model.to(device).eval()  # type: ignore[arg-type]
        self._features, self._tokenizer = processor.feature_extractor, processor.tokenizer
        self._config = config = self._model.generation_config
        if not hasattr(config, "no_timestamps_token_id"):
            raise UserError(f"{self.name} has no generation_config.json of Whisper's. Name another transcribe.model.")
        layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads
        upper = [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
        self._heads = sorted(getattr(config, "alignment_heads", None) or upper)
        self._languages = {token[2:-2]: number for token, number in getattr(config, "lang_to_id", {}).items()}
        if language:
            code = TO_LANGUAGE_CODE.get(language.lower(), language.lower().partition("-")[0])
            if code not in (self._languages or ["en"]):
                raise UserError(f"transcribe.language={language} is not one of {self.name}. Give a code such as en.")
            self._languages = {code: self._languages[code]} if self._languages else {}

    def new_votes(self) -> Tensor:
        """For one recording: the seconds heard in each language so far."""
        return torch.zeros(len(self._languages), device=self.device)

    @torch.inference_mode()
    def __call__(self, waves: Sequence[Tensor], votes: Tensor) -> list[Heard]:
        """Transcribe (n,) waves of at most `WINDOW` samples, on the CPU, and add their languages to `votes`."""
        arrays = [wave.numpy() for wave in waves]
        features = self._features(arrays, sampling_rate=RATE, return_tensors="pt", device=str(self.device))
        groups = features.input_features.to(self.device, self._model.dtype).split(len(waves) if votes.is_cuda else 1)
        encoded = torch.cat([self._model.model.encoder(group).last_hidden_state for group in groups])
        frames = torch.tensor([max(len(wave) // FRAME, 1) for wave in waves], device=self.device)
        with self._projections() as seen:
            start = frames.new_full((len(waves), 1), self._config.decoder_start_token_id)
            logits, cache = self._step(start, encoded, None)
            silent = logits.softmax(1)[:, self._config.no_timestamps_token_id - 1] > NO_SPEECH
            languages, prompt = self._prompt(logits, frames, votes)
            keys = self._aligning(seen["k_proj"])
            tokens, logs, queries = self._decode(prompt, encoded, cache, seen["q_proj"])
        counts = (tokens != self._config.eos_token_id).sum(1)
        silent &= (logs.sum(1) / (counts + 1) < UNSURE) | (counts <= FEW)
        times = _token_times(queries, keys, counts + 1, frames)
        rows = zip(languages, (counts * ~silent).tolist(), tokens.tolist(), times.tolist(), logs.tolist(), strict=True)
        return [Heard(code, self._words(code, own[:count], *rest)) for code, count, own, *rest in rows]

    def _step(self, tokens: Tensor, encoded: Tensor, cache: Any) -> tuple[Tensor, Any]:
        out = self._model.model.decoder(tokens, encoder_hidden_states=encoded, cache=cache, use_cache=True)
        return self._model.proj_out(out.last_hidden_state[:, -1]).float(), out.cache

    def _prompt(self, logits: Tensor, frames: Tensor, votes: Tensor) -> tuple[list[str], Tensor]:
        """Each window's language, and the tokens that ask for it. A short window alone is easily misjudged."""
        plain = torch.full_like(frames, self._config.no_timestamps_token_id)
        if not self._languages:
            return ["en"] * len(frames), plain[:, None]
        numbers = torch.tensor([*self._languages.values()], device=self.device)
        chances = logits[:, numbers].softmax(1)
        votes += frames.float() @ chances * FRAME / RATE
        sure = (chances.amax(1) > OWN_LANGUAGE) & (frames > WINDOW // FRAME // 2)
        chosen = torch.where(sure, chances.argmax(1), votes.argmax())
        task = torch.full_like(frames, self._config.task_to_id["transcribe"])
        return [[*self._languages][index] for index in chosen.tolist()], torch.stack([numbers[chosen], task, plain], 1)

    def _decode(self, prompt: Tensor, encoded: Tensor, cache: Any, seen: dict[int, Tensor]) -> tuple[Tensor, ...]:
        """(batch, steps) tokens and their log-probabilities, and the (batch, heads, steps, size) aligning queries.

        A window leaves the batch when it ends or falls into a loop, of which only the first round is kept.
        """
        end, most = self._config.eos_token_id, self._model.config.max_target_positions - prompt.shape[1] - 1
        rows, last = torch.arange(len(prompt), device=self.device), prompt
        tokens, logs = prompt.new_full((len(prompt), most + 1), end), encoded.new_zeros(len(prompt), most + 1).float()
        banned = torch.tensor([own for own in self._config.suppress_tokens or () if own < end], device=self.device)
        repeated, queries = torch.zeros_like(tokens), []  # for how many tokens the text has had each period
        for step in range(most):
            logits, cache = self._step(last, encoded, cache)
            query = self._aligning(seen)[:, :, -1]
            queries.append(query.new_zeros(len(prompt), *query.shape[1:]).index_copy_(0, rows, query))
            logits[:, end] -= 0 if step else torch.inf  # a window holds speech, so it does not end at once
            log, token = logits[:, : end + 1].index_fill(1, banned.long(), -torch.inf).log_softmax(1).max(1)
            tokens[rows, step], logs[rows, step], done = token, log, token == end
            if step:
                periods = torch.arange(1, step + 1, device=self.device)
                runs = (repeated[rows, :step] + 1) * (tokens[rows, :step].flip(1) == token[:, None])
                repeated[rows, :step] = runs
                loop = (runs * (runs >= (periods * (LOOP_TIMES - 1)).clamp(min=LOOP_TOKENS))).amax(1, keepdim=True)
                spare = torch.arange(most + 1, device=self.device) > step - loop
                tokens[rows], logs[rows] = tokens[rows].masked_fill(spare, end), logs[rows].masked_fill(spare, 0)
                done |= loop[:, 0] > 0
            if not len(going := (~done).nonzero()[:, 0]):
                break
            if len(going) < len(rows):
                cache.batch_select_indices(going)
                rows, token, encoded = rows[going], token[going], encoded[going]
            last = token[:, None]
        queries += [queries[-1]] * (len(queries) == most)
        return tokens[:, : len(queries)], logs[:, : len(queries)], torch.stack(queries, 2)

    @contextmanager
    def _projections(self) -> Iterator[dict[str, dict[int, Tensor]]]:
        """The latest queries and keys of the cross-attention, by layer. Asking for its weights would be far slower."""
        seen: dict[str, dict[int, Tensor]] = {"q_proj": {}, "k_proj": {}}

        def keep(name: str, layer: int, module: Any, given: Any, result: Tensor) -> None:
            seen[name][layer] = result

        with ExitStack() as stack:
            for name, layer in {(name, layer) for name in seen for layer, _ in self._heads}:
                module = getattr(self._model.model.decoder.layers[layer].encoder_attn, name)
                stack.enter_context(module.register_forward_hook(partial(keep, name, layer)))
            yield seen

    def _aligning(self, projected: dict[int, Tensor]) -> Tensor:
        """(batch, heads, positions, size) of the heads that follow the speech."""
        count = self._model.config.decoder_attention_heads
        return torch.stack([projected[layer].unflatten(2, (count, -1))[:, :, head] for layer, head in self._heads], 1)

    def _words(self, language: str, tokens: list[int], times: list[float], logs: list[float]) -> list[Word]:
        """Punctuation joins the word before it, but adds no time: it takes up the pause."""
        words: list[Word] = []
        first = 0
        for last in range(1, len(tokens) + 1):
            text = self._tokenizer.decode(tokens[first:last], clean_up_tokenization_spaces=False)
            if text.endswith("\ufffd") and last < len(tokens):  # a letter of several tokens
                continue
            spoken, chance = any(map(str.isalnum, text)), math.exp(min(logs[first:last]))
            if not words or text.startswith(" ") or (spoken and language in UNSPACED):
                words.append(Word(times[first], times[last], text, chance))
            else:
                start, end, before, least = words[-1]
                words[-1] = Word(
                    start, times[last] if spoken else end, before + text, min(least, chance) if spoken else least
                )
            first = last
        return words if any(letter.isalnum() for word in words for letter in word.text) else []


def _token_times(queries: Tensor, keys: Tensor, tokens: Tensor, frames: Tensor) -> Tensor:
    """(batch, steps) seconds at which each token begins, by warping the standardised attention, as Whisper does."""
    heard = torch.arange(keys.shape[2], device=keys.device) < frames[:, None, None]
    said = torch.arange(queries.shape[2], device=keys.device)[:, None] < tokens[:, None, None]
    total = keys.new_zeros(len(keys), queries.shape[2], keys.shape[2], dtype=torch.float32)
    for query, key in zip(queries.unbind(1), keys.unbind(1), strict=True):  # a head at a time bounds the memory
        weights = (query.float() @ key.float().mT / key.shape[2] ** 0.5).masked_fill_(~heard, -torch.inf).softmax(2)
        weights = (weights - (weights * said).sum(1, keepdim=True) / tokens[:, None, None]) * said
        total += weights / (weights.square().sum(1, keepdim=True) / tokens[:, None, None]).sqrt().clamp(min=1e-12)
    return first_frames(-avg_pool1d(total, 5, 1, 2), tokens, frames).double() * FRAME / RATE
