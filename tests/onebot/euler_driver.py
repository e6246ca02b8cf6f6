"""Runs euler-onebot's WebSocket server and validation with no QQ, in a Python of its own."""

import asyncio
import json
import sys
import time
from pathlib import Path

from euleronebot.hyperogger import Logger


async def main(port, record):
    Logger.create("euler", "INFO")  # Its other modules fetch this logger as they are imported.
    from euleronebot.config import ForwardWebsocketConfig
    from euleronebot.onebot import Adapter, api, events

    adapter = Adapter([ForwardWebsocketConfig(url=f"ws://127.0.0.1:{port}")])
    await adapter.setup()
    cycle = asyncio.create_task(adapter.cycle())
    sender = dict.fromkeys(("card", "area", "level", "title"), "")
    sender |= {"user_id": 10002, "nickname": "小林", "sex": "unknown", "age": 0, "role": "member"}
    mention = events.GroupMessageEvent(
        time=int(time.time()),
        self_id=10000,
        message_id=1,
        user_id=10002,
        group_id=20001,
        sender=sender,
        raw_message="",
        message=[
            {"type": "at", "data": {"qq": "10000"}},
            {"type": "text", "data": {"text": " 在吗"}},
        ],
    )
    sent = []
    while not cycle.done():
        call = await adapter.api_calls.get()
        response, data = {
            "get_login_info": (api.GetLoginInfoResponse, {"user_id": 10000, "nickname": "小友"}),
            "get_version_info": (api.GetVersionInfoResponse, {}),
            "send_group_msg": (api.SendGroupMessageResponse, {"message_id": 100 + len(sent)}),
        }.get(call.action, (api.GetStatusResponse, {}))
        await adapter.report(response(status="ok", retcode=0, data=data, echo=call.echo))
        if call.action == "get_status":
            await adapter.trigger(mention)
        elif call.action == "send_group_msg":
            sent.append(call.params.model_dump(exclude_none=True)["message"])
            if len(sent) == 2:
                record.with_suffix(".tmp").write_text(json.dumps(sent), "utf-8")
                record.with_suffix(".tmp").rename(record)


asyncio.run(main(int(sys.argv[1]), Path(sys.argv[2])))
