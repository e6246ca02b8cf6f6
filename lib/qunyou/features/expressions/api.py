"""What a group's expressions are, and deleting one."""

from qunyou.features.expressions.stored import Expression, fingerprint, learnt_file
from qunyou.plugin import Chat

__all__ = ["Expression", "delete", "expressions"]


def expressions(chat: Chat) -> list[Expression]:
    """Phrases, which have a `situation`, then words. Raises DamagedFile."""
    learnt = learnt_file(chat).read()
    return [*learnt.phrases, *learnt.words]


def delete(chat: Chat, text: str) -> bool:
    """Whether it was there. If so, it is never learnt again."""
    mark = fingerprint(text)
    with learnt_file(chat).edit() as learnt:
        before = len(learnt.phrases) + len(learnt.words)
        learnt.phrases = [each for each in learnt.phrases if fingerprint(each.text) != mark]
        learnt.words = [each for each in learnt.words if fingerprint(each.text) != mark]
        if found := len(learnt.phrases) + len(learnt.words) < before:
            learnt.deleted.append(mark)
    return found
