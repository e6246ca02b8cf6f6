"""Learning from an imported history, which happens only when the operator asks."""

from collections.abc import Callable
from dataclasses import replace

from qunyou.features.memory import asking
from qunyou.features.memory.consolidation import Consolidation, batch_of, pass_lock
from qunyou.features.memory.entries import Memory
from qunyou.features.memory.settings import MemorySettings
from qunyou.llm import NoModel, Usage
from qunyou.plugin import Chat, QunyouError
from qunyou.prompts import estimate_tokens

# Guesses for each call: the entries that it is shown, and its answer.
KNOWN_TOKENS = 2000
ANSWER_TOKENS = 300
WAIT_SECONDS = 600


def estimate(chat: Chat) -> str:
    _require_memory(chat)
    messages = calls = tokens = 0
    overhead, empty = estimate_tokens(asking.learning_rules(chat)) + KNOWN_TOKENS, Memory.new()
    blank = batch_of(chat, empty, [], chat.now, imported=True)
    for chunk in Consolidation(chat, chat.now, imported=True).chunks():
        batch = replace(blank, messages={line.message.seq: line.message for line in chunk})
        tokens += overhead + estimate_tokens(asking.learning_material(empty, batch))
        messages, calls = messages + len(chunk), calls + 1
    if not calls:
        return ""
    usage, target = (
        Usage(tokens, 0, calls * ANSWER_TOKENS),
        chat.bot.models.targets("memory", chat.id)[0],
    )
    price = f", or ¥{usage.yuan(target.prices):,.2f}" if target.prices else ""
    cap = chat.settings.budget.daily_tokens
    over = cap and usage.charged > cap - chat.bot.models.today().tokens
    return (
        f"Learning from {messages:,} messages takes {calls:,} calls to {target.model}: "
        f"about {usage.charged:,} tokens{price}."
    ) + (" That passes today's budget: run it again tomorrow, and it goes on." if over else "")


def learn(chat: Chat, progress: Callable[[float], None]) -> str:
    _require_memory(chat)
    with pass_lock(chat).held(WAIT_SECONDS):
        work = Consolidation(chat, chat.now, imported=True)
        total = sum(map(len, work.chunks()))
        try:
            work.run(lambda chunk: progress(len(chunk) / total))
        except QunyouError as error:
            kept = f"So far: {work.tally}. Running it again goes on from there."
            raise QunyouError(f"{error} {kept}") from error
    return f"Memory of {chat}: {work.tally}."


def _require_memory(chat: Chat) -> None:
    if not chat.config(MemorySettings).enabled:
        raise QunyouError(f"memory is off in {chat}. Set memory.enabled to learn.")
    if not chat.bot.models.targets("memory", chat.id):
        raise NoModel("chat")
