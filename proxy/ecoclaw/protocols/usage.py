"""Parses the token usage and any stated charge in a reply, in each provider's format."""

from typing import Any

from msgspec.structs import replace

from ecoclaw.protocols.base import Usage

_READ = (
    "usage.prompt_tokens_details.cached_tokens",  # OpenAI, Gemini, vLLM
    "usage.input_tokens_details.cached_tokens",  # Responses
    "usage.prompt_cache_hit_tokens",  # DeepSeek
    "usage.cache_read_input_tokens",  # Anthropic
    "timings.cache_n",  # llama.cpp
)
_WRITTEN = (
    "usage.prompt_tokens_details.cache_write_tokens",
    "usage.input_tokens_details.cache_write_tokens",
    "usage.cache_creation_input_tokens",
)
_WRITTEN_FOR_HOUR = (
    "usage.cache_creation.ephemeral_1h_input_tokens",
    "usage.prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",  # litellm
)
_REASONING = (
    "usage.completion_tokens_details.reasoning_tokens",
    "usage.output_tokens_details.reasoning_tokens",
)
_TICKS_PER_DOLLAR = 1e10
_LONGEST_MODEL = 200  # characters, since prices are cached by name


def of_messages(figures: dict[str, Any], model: Any) -> Usage | None:
    """A Messages reply's usage. Of several passes, the first is the one that read our prompt."""
    whole = of({"usage": figures, "model": model}, cache_apart=True)
    listed, answers, others = figures.get("iterations"), list[Usage](), list[Usage]()
    region = ("us",) if figures.get("inference_geo") == "us" else ()
    for each in listed if isinstance(listed, list) else ():
        if usage := of({"usage": each}, cache_apart=True):
            if each.get("type") in ("compaction", "message", "fallback_message"):
                answers.append(usage)
            else:
                advisor = str(each.get("model") or "")
                others.append(replace(usage, model=advisor, rates=region))
    first = answers[0] if answers else whole
    if first and whole:
        first = replace(
            first, answered_by=whole.answered_by, rates=whole.rates, charge=whole.charge
        )
    return first and replace(first, besides=(*answers[1:], *others))


def of(body: dict[str, Any], cache_apart: bool = False) -> Usage | None:
    """Read a reply's usage. `cache_apart` is for Messages, whose input excludes the cache."""
    prompt = _count(body, "usage.prompt_tokens", "usage.input_tokens")
    if prompt is None:
        return None
    cached, written = _count(body, *_READ), _count(body, *_WRITTEN) or 0
    output = _count(body, "usage.completion_tokens", "usage.output_tokens") or 0
    model = str(body.get("model") or "")[:_LONGEST_MODEL]
    generated = (_count(body, "usage.total_tokens") or 0) - prompt
    if cache_apart:
        prompt += (cached or 0) + written
    elif "gemini" in model:
        cached = cached or 0  # it always caches, and leaves out a count of nought
        output = max(output, generated)  # with thinking
    elif generated - output == _count(body, *_REASONING):  # xAI counts reasoning apart
        output = generated
    named = (_at(body, "usage.speed"), _at(body, "usage.inference_geo"))
    tier = "priority" if body.get("service_tier") == "fast" else body.get("service_tier")
    return Usage(
        prompt,
        cached,
        written,
        output,
        _count(body, *_WRITTEN_FOR_HOUR) or 0,
        answered_by=model,
        rates=tuple(name for name in (*named, tier) if isinstance(name, str)),
        charge=_charge(body),
    )


def _charge(body: dict[str, Any]) -> float | None:
    """The charge that xAI or OpenRouter states. With the user's key, `cost` is only a fee."""
    if (ticks := _amount(body, "usage.cost_in_usd_ticks")) is not None:
        return ticks / _TICKS_PER_DOLLAR
    cost = _amount(body, "usage.cost")
    if _at(body, "usage.is_byok") is not True:
        return cost
    providers = _amount(body, "usage.cost_details.upstream_inference_cost")
    return None if providers is None else providers + (cost or 0)


def dropped_reasoning(transformations: Any) -> bool:
    """Whether `input_transformations` lists reasoning removed because what preceded it changed."""
    for each in transformations if isinstance(transformations, list) else ():
        match each:
            case {"type": "reasoning", "action": "removed", "reason": "prefix_mismatch"}:
                return True
            case {"type": "thinking_dropped", "reason": "prefix_binding_mismatch"}:
                return True
    return False


def _count(body: dict[str, Any], *paths: str) -> int | None:
    for path in paths:
        if type(value := _at(body, path)) is int:
            return value
    return None


def _amount(body: dict[str, Any], path: str) -> float | None:
    value = _at(body, path)
    return value if type(value) in (int, float) and 0 <= value < 2**63 else None


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value
