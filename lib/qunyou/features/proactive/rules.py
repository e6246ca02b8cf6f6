"""A chat's settings, as the rules read them."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from typing import Self

from qunyou.features.proactive.settings import ProactiveSettings, Timing
from qunyou.features.proactive.state import State
from qunyou.messages import ChatId
from qunyou.settings import Settings
from qunyou.settings.fields import covers

THRESHOLD = 0.55


@dataclass(frozen=True)
class Rules:
    settings: ProactiveSettings
    zone: tzinfo
    in_group: bool

    @classmethod
    def of(cls, settings: Settings, chat: ChatId) -> Self:
        return cls(settings.of(ProactiveSettings), settings.zone, chat.is_group)

    @property
    def timing(self) -> Timing:
        if self.settings.timing != "auto":
            return self.settings.timing
        return "window" if self.in_group else "adaptive"

    @property
    def threshold(self) -> float:
        if self.settings.threshold is not None:
            return self.settings.threshold
        return 0 if self.timing == "weibull" else THRESHOLD

    @property
    def digest(self) -> str:
        """Of all that a stored wait depends on."""
        settings = self.settings
        return f"{settings.wait_digest} {settings.quiet_hours} {self.zone} {settings.max_per_day}"

    def local(self, when: float) -> datetime:
        return datetime.fromtimestamp(when, self.zone)

    def day(self, when: float) -> str:
        return self.local(when).date().isoformat()

    def is_quiet(self, when: float) -> bool:
        return covers(self.settings.quiet_hours, self.local(when))

    def next_morning(self, after: float) -> float:
        """When the quiet hours next end."""
        end = time.fromisoformat(self.settings.quiet_hours[-5:])
        morning = datetime.combine(self.local(after).date(), end, self.zone)
        return (morning if morning.timestamp() > after else morning + timedelta(days=1)).timestamp()

    def is_capped(self, state: State, when: float) -> bool:
        """Whether that local day has had all its openers."""
        if not (cap := self.settings.max_per_day):
            return False
        day, history = self.day(when), state.send_history
        # The history may be another program's, and is too short to count to a high cap.
        in_history = len(history) >= cap and self.day(sorted(history)[-cap]) == day
        return in_history or bool(state.today and state.on(day).openers >= cap)

    def clock_time(self, when: float, now: float) -> str:
        """With the date, unless it is today."""
        return f"{self.local(when):{'' if self.day(when) == self.day(now) else '%m-%d '}%H:%M}"
