"""What is known of providers, as of December 2026. Settings override all of it."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

_NO_THINKING = {"thinking": {"type": "disabled"}}


@dataclass(frozen=True)
class Provider:
    name: str
    url: str
    model: str
    key_env: str = ""
    # The request fields that make its models think least.
    extra_body: dict[str, Any] = field(default_factory=dict)
    length_field: str = "max_tokens"


PROVIDERS = (
    Provider(
        "deepseek",
        "https://api.deepseek.com/v1",
        "deepseek-flash",
        "DEEPSEEK_API_KEY",
        _NO_THINKING,
    ),
    Provider(
        "openai",
        "https://api.openai.com/v1",
        "gpt-6-luna",
        "OPENAI_API_KEY",
        {"reasoning_effort": "none"},
        "max_completion_tokens",
    ),
    Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "gemini-3.8-flash",
        "GEMINI_API_KEY",
        {"reasoning_effort": "low"},
    ),
    Provider(
        "qwen",
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
        "qwen3.8-flash",
        "DASHSCOPE_API_KEY",
        {"enable_thinking": False},
    ),
    Provider(
        "siliconflow",
        "https://api.siliconflow.cn/v1",
        "deepseek-ai/DeepSeek-V4-Flash",
        "SILICONFLOW_API_KEY",
        {"enable_thinking": False},
    ),
    Provider(
        "moonshot", "https://api.moonshot.cn/v1", "kimi-k2.6", "MOONSHOT_API_KEY", _NO_THINKING
    ),
    Provider(
        "zhipu",
        "https://open.bigmodel.cn/api/paas/v4",
        "glm-5.3-flash",
        "ZHIPU_API_KEY",
        {"reasoning_effort": "low"},
    ),
    Provider(
        "openrouter",
        "https://openrouter.ai/api/v1",
        "deepseek/deepseek-v4-flash",
        "OPENROUTER_API_KEY",
        {"reasoning": {"effort": "none"}},
    ),
    Provider("ollama", "http://127.0.0.1:11434/v1", "", "", {"reasoning_effort": "none"}),
    Provider(
        "llama.cpp",
        "http://127.0.0.1:8080/v1",
        "",
        "",
        {"chat_template_kwargs": {"enable_thinking": False}},
    ),
)
OTHER = Provider("other", "", "")

# Models whose switch differs from their provider's.
EXTRA_BODIES = {("zhipu", "glm-4.7-flash"): _NO_THINKING}
TEXT_ONLY = {
    "deepseek-ai/deepseek-v4-flash",
    "deepseek/deepseek-v4-flash",
    "glm-4.7-flash",
    "deepseek-v4-pro",
}
# Yuan per million tokens, at peak hours: so an estimate errs on the high side.
PRICES = {
    ("deepseek", "deepseek-flash"): {"input": 2, "cached": 0.04, "output": 8},
    ("deepseek", "deepseek-v4-flash"): {"input": 2, "cached": 0.04, "output": 8},
    ("deepseek", "deepseek-v4-pro"): {"input": 9, "cached": 0.3, "output": 27},
    ("zhipu", "glm-4.7-flash"): {"input": 0, "output": 0},
}

_BY_HOST = {urlsplit(provider.url).netloc: provider for provider in PROVIDERS}


def provider_at(url: str) -> Provider:
    return _BY_HOST.get(urlsplit(url).netloc.lower().replace("localhost", "127.0.0.1"), OTHER)
