from qunyou.features.proactive import plugin
from qunyou.plugin import Chat
from qunyou.plugin.services import NudgeAnswer, Nudges


@plugin.provides
class StoredNudges(Nudges):
    def nudge(self, chat: Chat, text: str, *, at_once: bool) -> NudgeAnswer:
        from qunyou.features.proactive.nudging import nudge

        return nudge(chat, text, at_once=at_once)
