from qunyou.plugin import Message
from qunyou.prompts import estimate_tokens


def chatter(bot, text, count):
    chat = bot.core.chat("group:20001")
    chat.archive.append(Message(chat.now, "10009", f"{text}{n}", "阿黄") for n in range(count))


def test_it_summarises_what_the_asker_missed(bot, group, clock, model):
    lin = group.member("小林")
    lin.says("#总结")
    assert "没开总结" in group.new_messages()[0]
    bot.configure(catch_up={"enabled": True})
    chatter(bot, "看过的", 5)
    lin.says("先走了")
    clock.advance(hours=2)
    chatter(bot, "周六爬山", 6)
    group.member("老王").recalls(group.member("老王").says("说漏嘴的"))
    lin.says("我回来了")
    model.says("<think>嗯</think>· 周六爬山")
    lin.says("#总结")
    lin.says("#总结 3小时")
    assert group.new_messages() == [
        "3月3日 16:00 以来的 7 条消息：\n· 周六爬山",
        "刚给你总结过，过几分钟再来吧。",
    ]
    [request] = model.requests
    assert "周六爬山5" in request.text and "小林(10002)" in request.text
    assert "看过的" not in request.text and "说漏嘴的" not in request.text
    group.owner.says("#总结 3小时")
    assert "看过的" in model.requests[-1].text


def test_its_bounds(bot, group, model):
    bot.configure(catch_up={"enabled": True})
    chatter(bot, "清掉的", 9)
    for line in ("#清除群聊记录", "#总结", "#总结 8天"):
        group.owner.says(line)
    assert group.new_messages()[1:] == ["这段时间没有人说话。", "最多总结 7 天的。"]
    chatter(bot, "很长的一句话" * 5, 1000)
    group.owner.says("#总结")
    assert "再早的太多" in group.new_messages()[0]
    [request] = model.requests
    assert "话999" in request.text and estimate_tokens(request.text) < 13_000


def test_the_daily_one_goes_once_at_its_time(bot, group, clock, model):
    bot.configure(catch_up={"daily_at": "23:58"}, plugins={"proactive": False})
    chatter(bot, "白天", 20)
    bot.run_job()
    clock.set("2026-03-04T00:02+08:00")
    assert [each["action"] for each in bot.run_job(dry_run=True)] == ["summary"]
    assert model.requests == []
    bot.run_job()
    bot.run_job()
    assert group.new_messages() == ["3月3日 14:00 以来的 20 条消息：\n好的"]
    clock.set("2026-03-05T00:00+08:00")
    chatter(bot, "冷清", 3)
    bot.run_job()
    chatter(bot, "半夜", 20)
    clock.advance(hours=3)
    bot.run_job()
    assert (group.new_messages(), len(model.requests), bot.job_failures) == ([], 1, [])
