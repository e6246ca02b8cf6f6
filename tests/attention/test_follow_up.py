"""Strict mode, with and without listening on."""

import pytest


@pytest.fixture
def lin(gate, bot, group):
    """Someone who has just been answered, with follow-ups on."""
    bot.configure(trigger={"follow_up": True})
    (member := group.member("小林")).asks("在吗")
    assert group.new_messages() == ["好的"]
    return member


def test_by_default_only_being_addressed_wakes_it(gate, group, chatter, clock):
    group.member("小林").asks("在吗")
    group.member("小林").says("小友你怎么不说话")
    chatter(8, gap=300)
    assert (group.new_messages(), gate.calls) == (["好的"], [])


def test_its_bare_name_can_be_made_to_count(bot, group):
    bot.configure(trigger={"name_wakes": True})
    group.member("小林").says("问问小友")
    assert group.new_messages() == ["好的"]


def test_a_follow_up_is_answered_if_the_gate_says_so(lin, gate, group, clock):
    lin.says("我去吃饭了")
    assert group.new_messages() == []
    clock.advance(3)
    gate.says("continue")
    lin.says("那明天呢")
    assert group.new_messages() == ["好的"]


def test_it_listens_only_to_them_and_only_for_two_minutes(lin, bot, gate, group, clock):
    group.member("阿黄").says("那明天呢")
    lin.says("@阿黄 你呢")
    bot.settle()
    clock.advance(120)
    lin.says("那明天呢")
    bot.settle()
    assert gate.calls == []


def test_several_peoples_lines_share_a_call_three_seconds_on(lin, bot, gate, model, group, clock):
    huang = group.member("阿黄")
    huang.asks("我也在")
    assert group.new_messages() == ["好的"]
    for member, text in ((lin, "嗯"), (lin, "那明天呢"), (huang, "我先下了")):
        member.says(text)
        bot.settle()
    gate.says("continue", lines=[1])
    clock.advance(2.9)
    assert len(gate.calls) == 1
    clock.advance(0.1)
    assert "【1】小林" in gate.calls[1].text
    assert "【2】阿黄" in gate.calls[1].text
    assert group.new_messages() == ["好的"]
    assert "【回应】小林" in model.requests[-1].text


def test_told_to_be_quiet_it_stops_listening(lin, bot, gate):
    lin.says("行了，别说了")
    lin.says("那明天呢")
    bot.settle()
    assert gate.calls == []
