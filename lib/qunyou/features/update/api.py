"""An update has two halves: `plan` changes no code, and `carry_out` runs with no listener.

All of this runs from the old commit, so a new one that is broken can't spoil the way back.
"""

import contextlib
import logging

from qunyou.errors import SettingsError
from qunyou.features.update.checkout import ByHand, CannotUpdate, Checkout
from qunyou.features.update.request import Update, update_file
from qunyou.masking import mask_secrets
from qunyou.plugin import Bot
from qunyou.settings import load_config

__all__ = [
    "ByHand",
    "CannotUpdate",
    "Checkout",
    "Update",
    "carry_out",
    "plan",
    "request",
    "update_file",
]

log = logging.getLogger(__name__)


def plan(bot: Bot, *, force: bool = False) -> Update:
    """Fetch, and say what an update would do; with no `commits`, nothing. Raises CannotUpdate."""
    checkout = Checkout()
    try:
        load_config(bot.home, bot.plugins.catalog)
    except SettingsError as error:
        chinese = "设置文件里有错，这样重启会起不来。先改对再更新。"
        raise CannotUpdate(f"{error}. Mend that first.", chinese) from None
    head = checkout.git("rev-parse", "--symbolic-full-name", "HEAD")
    if not checkout.git("for-each-ref", "--format=%(upstream)", head):
        raise CannotUpdate(
            f"{checkout.root} follows no branch. There, run `git switch main`, or set an upstream.",
            "现在的代码没有跟踪任何分支，需要到服务器上手动处理。",
        )
    checkout.git("fetch", "--quiet")
    old, new = checkout.git("rev-parse", "HEAD", "@{upstream}").split()
    counts = checkout.git("rev-list", "--left-right", "--count", f"{old}...{new}")
    ahead, behind = map(int, counts.split())
    if behind and ahead:
        raise CannotUpdate(
            f"{checkout.root} has commits of its own. There, run `git pull --rebase`.",
            "本地有自己的提交，不能直接更新，需要到服务器上手动合并。",
        )
    changed = bool(behind and checkout.git("status", "--porcelain", "--untracked-files=no"))
    if changed and not force:
        raise CannotUpdate(
            f"files in {checkout.root} were changed. Add --force to stash the changes first.",
            "本地改过代码。发 #强制更新 会先把改动存进 git stash，再更新。",
        )
    return Update(stage="requested", time=bot.now, old=old, new=new, commits=behind, stash=changed)


def request(bot: Bot, update: Update) -> None:
    """Record it, for `carry_out`. A running listener sees that, and stops to do so itself."""
    with (file := update_file(bot.store)).lock.held():
        if file.read().is_due(bot.now) or bot.store.lock("updating").is_held():
            raise CannotUpdate("an update is under way. Wait for it.", "已经在更新了，等一下。")
        file.write(update)


def carry_out(bot: Bot, *, connect: bool) -> Update | None:
    """Do the update that is due, if any. With `connect`, the trial is a real listener's start."""
    file = update_file(bot.store)
    if not file.read().is_due(bot.now):
        return None
    with bot.store.lock("updating").held():
        with file.edit() as update:
            update.stage = "trying"
        log.info("updating from %s to %s", update.old[:7], update.new[:7])
        trial = ("listen" if connect else "start", "--trial", "--home", str(bot.home.root))
        try:
            why = _move(Checkout(), update, trial)
        except CannotUpdate as error:
            why = str(error)
        with file.edit() as update:
            update.stage, update.why = "failed" if why else "updated", mask_secrets(why)
    return update


def _move(checkout: Checkout, update: Update, trial: tuple[str, ...]) -> str:
    """Why the checkout is where it was; empty if it has moved."""
    with contextlib.ExitStack() as undo:
        if update.stash:
            # A stash is a commit, which git refuses where nobody has told it their name.
            author = ("-c", "user.name=qunyou", "-c", "user.email=qunyou@localhost")
            checkout.git(*author, "stash", "push", "--message", "before qunyou update")
            undo.callback(checkout.git, "stash", "pop")
        checkout.git("merge", "--ff-only", "--quiet", update.new)
        undo.callback(checkout.fails, "--version")  # Puts the old dependencies back.
        undo.callback(checkout.git, "reset", "--keep", update.old)
        if why := checkout.fails(*trial):
            return f"{update.new[:7]} doesn't start ({why}), so it is back at {update.old[:7]}."
        undo.pop_all()
    return ""
