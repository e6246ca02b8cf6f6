"""From a role's settings to the endpoints that serve it, in the order to try them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_args
from urllib.parse import urlsplit

from qunyou.llm.providers import EXTRA_BODIES, PRICES, TEXT_ONLY, Provider, provider_at
from qunyou.settings.models import ChatRole, Endpoint, ModelRole, ModelSettings, Prices

CHAT_ROLES = get_args(ChatRole)
CHAT_PATH = "/chat/completions"


@dataclass(frozen=True)
class Target:
    base_url: str
    model: str
    key_env: str
    key: str = field(repr=False)
    provider: Provider = field(compare=False)
    extra_body: Mapping[str, Any] = field(compare=False)
    prices: Prices | None = field(compare=False)
    sees_images: bool = field(compare=False)
    # The settings that it was made from, with what they inherit.
    settings: Endpoint = field(compare=False)

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    def url(self, path: str) -> str:
        parts = urlsplit(self.base_url)
        return parts._replace(path=parts.path + path).geturl()


def targets_for(models: ModelSettings, role: ModelRole, env: Mapping[str, str]) -> list[Target]:
    """Empty if the role is off, or has no address."""
    own = getattr(models, role)
    if own is None and role not in CHAT_ROLES:
        return []
    chat, given = _given(models.chat), _given(own)
    if role not in CHAT_ROLES:  # A chat model's name, switches and prices are no use to these.
        chat = {key: chat[key] for key in ("url", "key_env") if key in chat}
    main = _inherit(given, chat)
    fallbacks = main.pop("fallback", [])
    chain = [main, *(_inherit(_given(each), main) for each in fallbacks)]
    endpoints = [Endpoint.model_construct(**each) for each in chain if each.get("url")]
    return [_target(each, env, chatty=role in CHAT_ROLES) for each in endpoints]


def _given(endpoint: Endpoint | None) -> dict[str, Any]:
    names = endpoint.model_fields_set if endpoint else ()
    return {name: value for name in names if (value := getattr(endpoint, name)) != ""}


def _base(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rstrip("/").removesuffix(CHAT_PATH)).geturl()


def _inherit(own: dict[str, Any], parent: dict[str, Any]) -> dict[str, Any]:
    if "url" in own and _base(own["url"]) != _base(parent.get("url", "")):
        return own
    inherited = dict(parent)
    if own.get("model", parent.get("model")) != parent.get("model"):
        inherited.pop("sees_images", None)
    return inherited | own


def _target(endpoint: Endpoint, env: Mapping[str, str], *, chatty: bool) -> Target:
    provider = provider_at(endpoint.url)
    model = endpoint.model or (provider.model if chatty else "")
    key_env = endpoint.key_env or provider.key_env
    least_thinking = EXTRA_BODIES.get((provider.name, model), provider.extra_body) if chatty else {}
    known_prices = PRICES.get((provider.name, model))
    return Target(
        base_url=_base(endpoint.url),
        model=model,
        key_env=key_env,
        key=env.get(key_env, ""),
        provider=provider,
        extra_body=least_thinking if endpoint.extra_body is None else endpoint.extra_body,
        prices=endpoint.prices or (Prices.model_validate(known_prices) if known_prices else None),
        sees_images=(
            model.lower() not in TEXT_ONLY if endpoint.sees_images is None else endpoint.sees_images
        ),
        settings=endpoint,
    )
