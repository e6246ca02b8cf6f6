from qunyou.features.media import plugin
from qunyou.llm import ModelError, Purpose
from qunyou.plugin import Chat
from qunyou.plugin.services import Voices


@plugin.provides
class SpeechModel(Voices):
    def speak(self, chat: Chat, text: str, purpose: Purpose) -> bytes | None:
        from qunyou.features.media.speech import LONGEST, synthesise

        fit = 0 < len(text) <= LONGEST and not self.bot.outbound.is_blocked(chat.id, text)
        try:
            return synthesise(chat, text, purpose) if fit and chat.can("voice") else None
        except ModelError:
            return None
