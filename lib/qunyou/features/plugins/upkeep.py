from collections.abc import Iterator

from qunyou.features.plugins import api, plugin
from qunyou.plugin import Bot, Finding


@plugin.check
def plugins_run(bot: Bot, online: bool) -> Iterator[Finding]:
    for each in api.statuses(bot):
        subject = f"plugin {each.name}"
        if each.state == "failed":
            remedy = f"Mend it and restart, or set plugins.{each.name}: false."
            yield Finding(subject, "failure", each.detail, remedy)
        elif each.state == "raised":
            yield Finding(subject, "warning", each.detail, "The log has the traceback.")
        else:
            yield Finding(subject, "ok", each.detail)
