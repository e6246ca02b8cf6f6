"""Checks by other people's OneBot code, so that our fake and our client can't agree on an error."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from nonebot.adapters.onebot.v11 import Adapter

from qunyou.testing.server import free_port
from qunyou.testing.wires import wait_until


def test_the_fakes_events_pass_nonebots_parser(qq, group, private):
    lin = group.member("小林", role="admin")
    first = lin.says("你好", image=b"picture")
    lin.asks("在吗", quoting=first)
    lin.recalls(first)
    lin.pokes()
    lin.joins()
    group.mutes_the_bot(60)
    private.owner.recalls(private.owner.says("嗨"))
    private.owner.pokes()
    assert [type(Adapter.json_to_event(event)).__name__ for event in qq.events] == [
        "GroupMessageEvent",
        "GroupMessageEvent",
        "GroupRecallNoticeEvent",
        "PokeNotifyEvent",
        "GroupIncreaseNoticeEvent",
        "GroupBanNoticeEvent",
        "PrivateMessageEvent",
        "FriendRecallNoticeEvent",
        "PokeNotifyEvent",
    ]
    assert Adapter.json_to_event(qq.events[1]).get_plaintext() == " 在吗"


@pytest.mark.skipif(
    "EULER_PYTHON" not in os.environ, reason="set EULER_PYTHON to a Python with euler-onebot 0.0.2"
)
def test_a_conversation_with_a_third_party_protocol_end(stopped_bot, model, tmp_path):
    port = free_port()
    stopped_bot.configure(onebot={"url": f"ws://127.0.0.1:{port}"})
    model.says("你好\n[AT:10002] 在呢")
    driver, record = Path(__file__).with_name("euler_driver.py"), tmp_path / "sent.json"
    command = [os.environ["EULER_PYTHON"], driver, str(port), record]
    with subprocess.Popen(command, cwd=tmp_path) as end, stopped_bot.spawn("listen") as listener:
        try:
            wait_until(record.exists, "the protocol end to get two messages")
        finally:
            listener.terminate()
            end.kill()
    assert json.loads(record.read_text("utf-8")) == [
        [{"type": "text", "data": {"text": "你好"}}],
        [
            {"type": "at", "data": {"qq": "10002"}},
            {"type": "text", "data": {"text": " "}},
            {"type": "text", "data": {"text": "在呢"}},
        ],
    ]
    assert "小林(10002)「@小友 在吗」" in model.requests[0].text
