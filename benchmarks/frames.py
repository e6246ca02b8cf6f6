"""Group messages as raw frames, for sending faster than a `FakeChat`, which keeps each one."""

import json

from qunyou.testing import FakeQQ
from qunyou.testing.wires import Json

AT: Json = {"type": "at", "data": {"qq": "10000"}}


def text(words: str) -> Json:
    return {"type": "text", "data": {"text": words}}


def group_frame(qq: FakeQQ, **fields: object) -> str:
    return json.dumps(qq.event("message", message_type="group", **fields), ensure_ascii=False)
