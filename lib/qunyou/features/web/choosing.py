"""Which search service a chat has. It is asked on every turn, so it does no more than look."""

from qunyou.features.web.settings import WebSettings
from qunyou.llm.providers import provider_at
from qunyou.plugin import Chat

KEY_VARIABLES = {
    "tavily": "TAVILY_API_KEY",
    "bocha": "BOCHA_API_KEY",
    "brave": "BRAVE_API_KEY",
    "deepseek": "DEEPSEEK_API_KEY",
}
_TO_SET = {"model": "models.search", "searxng": "web.urls.searxng"} | {
    service: f"{variable} in .env" for service, variable in KEY_VARIABLES.items()
}


def key_variable(chat: Chat, service: str) -> str:
    role = chat.settings.models.chat
    if service == "deepseek" and role and role.key_env and provider_at(role.url).name == service:
        return role.key_env
    return KEY_VARIABLES[service]


def search_service(chat: Chat) -> str:
    """Empty if there is none."""
    web = chat.config(WebSettings)
    for service in _TO_SET if web.search == "auto" else [web.search]:
        if service == "model":
            is_set = chat.settings.models.search is not None
        elif service == "searxng":
            is_set = bool(web.urls.searxng)
        else:
            is_set = bool(chat.bot.config.current.env.get(key_variable(chat, service)))
        if is_set:
            return service
    return ""


def needs_search(chat: Chat) -> str | None:
    if search_service(chat):
        return None
    if (chosen := chat.config(WebSettings).search) != "auto":
        return f"web.search is {chosen}, which needs {_TO_SET[chosen]}"
    return "no search service is set: put DEEPSEEK_API_KEY in .env, or see web.search"
