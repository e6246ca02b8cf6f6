"""Whether a line meets a rule's conditions."""

from qunyou.features.monitor.settings import MonitorRule, compiled
from qunyou.settings.fields import plain

LONGEST_TEXT = 4000
PATTERN_SECONDS = 0.05


class Line:
    def __init__(self, chat: str, user: str, text: str) -> None:
        self._chat, self._user, self._text = chat, user, text[:LONGEST_TEXT]
        self._folded = plain(self._text).casefold()

    def meets(self, rule: MonitorRule) -> bool:
        """Raises TimeoutError if the rule's pattern takes too long."""
        if rule.chats and self._chat not in rule.chats:
            return False
        if rule.users and self._user not in rule.users:
            return False
        if rule.keywords and not any(word in self._folded for word in rule.keywords):
            return False
        if not rule.pattern:
            return True
        return compiled(rule.pattern).search(self._text, timeout=PATTERN_SECONDS) is not None
