"""config.yaml without the secrets that were typed straight into it."""

import io
import re
from typing import Any

from qunyou.masking import MASK, add_secrets, mask_secrets

_SECRET_KEY = re.compile(r"(^|[_-])(api_?key|key|token|secret|password|authorization)$", re.I)
# It only names a variable of `.env`.
_REFERENCE = re.compile(r"(Bearer )?\$\{\w+\}")


def without_secrets(text: str) -> tuple[str, list[list[str]]]:
    """The text, and the keys that were removed. The settings' secrets must be known to masking."""
    from ruamel.yaml import YAML

    editor, output, removed = YAML(), io.StringIO(), list[list[str]]()
    editor.preserve_quotes, editor.width = True, 4096
    editor.indent(mapping=2, sequence=4, offset=2)
    if (contents := editor.load(text)) is not None and _scrub(contents, [], removed):
        editor.dump(contents, output)
        text = output.getvalue()
    return re.sub("#.*", lambda comment: mask_secrets(comment[0]), text), removed


def _scrub(table: Any, path: list[str], removed: list[list[str]]) -> bool:
    changed = False
    for key in list(table) if isinstance(table, dict) else range(len(table)):
        value = table[key]
        if isinstance(value, dict | list):
            changed |= _scrub(value, [*path, str(key)], removed)
            continue
        if value in (None, "") or isinstance(value, bool) or _REFERENCE.fullmatch(str(value)):
            continue
        named_so = bool(_SECRET_KEY.search(str(key)))
        add_secrets([str(value)] if named_so else [])
        masked = mask_secrets(str(value))
        if named_so or masked != str(value):
            removed.append([*path, str(key)])
            changed = True
            if isinstance(table, dict) and (named_so or masked == MASK):
                del table[key]
            else:
                table[key] = masked
    return changed
