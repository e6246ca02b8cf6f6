"""Cleaning, redacting and shaping, as pure functions."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qunyou.outbound.cleaning import clean
from qunyou.outbound.redaction import redact
from qunyou.outbound.shaping import mark_mentions, paginate, split_bubbles
from qunyou.settings.core import RedactSettings

SEEDED = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("<THINK>a\nb</THINK>\n\n好", "好"),
        ("<think>a</think>好<think>b</think>呀", "好呀"),
        ('<tool_call>\n{"name": "x"}\n</tool_call>好', "好"),
        ('好<function_calls><invoke name="x">', "好"),
        ("好<function=search><parameter=q>猫</parameter></function>", "好"),
        ("好<|tool_calls_section_begin|>functions.x", "好"),
        ("好<|im_end|>", "好"),
        ("[沉默]", ""),
        ("（不回复）", ""),
        ("NO_REPLY", ""),
        ("小友：在呢", "在呢"),
        ("[03-03 14:00] 小友: 在呢\n小友：怎么了", "在呢\n怎么了"),
        ("小友(10000)「在呢⏎怎么了」", "在呢\n怎么了"),
        ("「在呢」", "在呢"),
        ("你「在呢」", "在呢"),
        ("**小友**：在呢", "在呢"),
        ("阿黄(10002)：在呢", "在呢"),
        (
            "<|channel|>analysis<|message|>想想<|end|><|start|>assistant<|channel|>final<|message|>好",
            "好",
        ),
    ],
)
def test_cleaning(written, said):
    assert clean(written, ["小友"]) == said


@pytest.mark.parametrize(
    "text",
    [
        "20:00 提醒你",
        "注意：别迟到",
        "他沉默了很久",
        "R1 先输出 `<think>` 和 `</think>`，再给答案",
        "a < b 而且 c > d",
        "「猫」和「狗」",
        "我最喜欢的是动画片(2021)「猫」",
        "看日志\n```\n[12:00:01] 小友: started\n```",
    ],
)
def test_cleaning_leaves_ordinary_text(text):
    assert clean(text, ["小友"]) == text


def redacted(text, **switches):
    return redact(text, RedactSettings(**switches), {"10001", "123456"}).replace("[已隐去]", "■")


@pytest.mark.parametrize(
    ("switch", "text", "masked"),
    [
        ("api_keys", "用sk-abcdefghij0123456789试试", "用■试试"),
        ("api_keys", "api_key = '0123456789abcdef0123'", "api_key = '■'"),
        ("api_keys", "Bearer abcdefghijklmnop1234", "Bearer ■"),
        ("passwords", "密码是hunter22别外传", "密码是■别外传"),
        ("passwords", "密码：letmein", "密码：■"),
        ("passwords", "WiFi密码 88888888", "WiFi密码 ■"),
        ("passwords", "the password is tr0ub4dor", "the password is ■"),
        ("passwords", "DB_PASSWORD=secret", "DB_PASSWORD=■"),
        ("passwords", "mysql://me:s3cret@db/x", "mysql://me:■@db/x"),
        ("passwords", "密码toor，或者密码为Abc(123)xyz", "密码■，或者密码为■"),
        ("passwords", "密码：P@ss/w0rd", "密码：■"),
        ("ports", "端口号是：8080，端口改到8081，ssh -p 2222", "端口号是：■，端口改到■，ssh -p ■"),
        ("qq_numbers", "qq号就是12345678，QQ: **22345678**", "qq号就是■，QQ: **■**"),
        ("qq_numbers", "12345678是我的QQ号，10001分享给你", "■是我的QQ号，■分享给你"),
        ("root_logins", "ssh root@myhost 就行", "ssh ■ 就行"),
        ("root_logins", "账号root/abc12345", "账号■"),
        ("ip_addresses", "服务器是203.0.113.7。", "服务器是■。"),
        ("ip_addresses", "地址2001:db8::7试试", "地址■试试"),
        ("ports", "端口是8080", "端口是■"),
        ("ports", "开3306端口, port 22", "开■端口, port ■"),
        ("qq_numbers", "主人是10001啦", "主人是■啦"),
        ("qq_numbers", "QQ：987654321", "QQ：■"),
        ("qq_numbers", "他的扣扣号是55667788", "他的扣扣号是■"),
        ("qq_numbers", "就这俩：10001,123456", "就这俩：■,■"),
    ],
)
def test_each_kind_is_masked_and_has_a_switch(switch, text, masked):
    assert redacted(text) == masked
    assert redacted(text, **{switch: False}) == text


def test_a_port_is_masked_with_its_address():
    assert redacted("连192.168.1.20:25565") == "连■:■"
    assert redacted("连192.168.1.20:25565", ports=False) == "连■:25565"


@pytest.mark.parametrize(
    "text",
    [
        "2026-12-25 20:15:03，也就是20261225",
        "一共123456元，单价¥10001",
        "99999+23457=123456",
        "圆周率3.1415926，还有0.123456",
        "升级到1.20.4.1，v10.2.3.4，还有10.0.19041.1",
        "https://example.com/video/123456?uid=10001",
        "打开127.0.0.1:8080或localhost:3000",
        "密码要8位以上，密码管理器很好用，密码是什么",
        "the password is wrong; use a password manager",
        "/root/app2 下面，root 权限，root/.bashrc",
        "std::vector 和 12:30:45，support 24 hours",
        "这台交换机有48个端口，24端口交换机",
        "https://example.com/s/1abc?pwd=ab12&port=8080",
        "https://example.com/sk-learn-tutorial-for-beginners",
        "微信8.0.1.2版本，Chrome 120.0.0.1",
        "密码是bcrypt加密的",
    ],
)
def test_what_only_looks_secret_stays(text):
    assert redacted(text) == text


def test_mentions_are_of_members_only_and_never_of_everyone():
    names = {"10002": "阿黄", "10003": "阿黄的猫", "10004": "双胞胎", "10005": "双胞胎"}
    text = "@阿黄的猫 @阿黄 [AT:10004] [AT:all][AT:99999]@全体成员 @双胞胎 a@阿黄 `@阿黄`"
    marked = "[AT:10003][AT:10002][AT:10004]@全体成员 @双胞胎 a@阿黄 `@阿黄`"
    assert mark_mentions(text, names) == marked


LINK, CODE = "https://example.com/a.b,c?d=" + "e" * 40, "```py\nx = 1\n\ny = 2\n```"
PIECES = ["你好", "。", "，", " ", "\n", "\n\n", "word", "长" * 400, f" {LINK} ", f"\n{CODE}\n"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@SEEDED
@given(TEXTS, st.integers(1, 5))
def test_shaping_loses_and_cuts_nothing(text, most):
    for pieces in (split_bubbles(text, most), paginate(text)):
        assert "".join("".join(pieces).split()) == "".join(text.split())
        assert all(piece.strip() for piece in pieces)
        for whole in (LINK, CODE):
            assert sum(piece.count(whole) for piece in pieces) == text.count(whole)
    assert len(split_bubbles(text, most)) <= most or len(text) > 1500
