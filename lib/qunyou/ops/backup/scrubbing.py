"""config.yaml without the secrets that were typed straight into it."""

import io
import re
from typing import Any

from qunyou.masking import MASK, add_secrets, mask_secrets

_SECRET_KEY = re.compile(r"(^|[_-])(api_?key|key|token|secret|password|authorization)$", re.I)


def without_secrets(text: str) -> tuple[str, list[list[str]]]:
    """The text, and the keys that were removed. The settings' secrets must be known to masking."""
    from ruamel.yaml import YAML

    editor, output, removed = YAML(), io.StringIO(), list[list[str]]()
    editor.preserve_quotes, editor.width = True, 4096
    editor.indent(mapping=2, sequence=4, offset=2)
    if (contents := editor.load(text)) is not None and _scrub(contents, [], removed):
        editor.dump(contents, output)
        text = output.getvalue()
    return mask_secrets(text), removed  # What is left of them is in comments.


def _scrub(table: Any, path: list[str], removed: list[list[str]]) -> bool:
    changed = False
    for key in list(table) if isinstance(table, dict) else range(len(table)):
        value = table[key]
        if isinstance(value, dict | list):
            changed |= _scrub(value, [*path, str(key)], removed)
            continue
        if value in (None, "") or isinstance(value, bool):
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
