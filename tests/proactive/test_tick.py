"""The tick, beside a running listener."""


def test_an_opener_is_thought_of_written_sent_and_counted(companion, model):
    assert companion.tick()["reason"].startswith("cooling down, until 14:")
    companion.thinks(topic="爬山", anchor="上周说想去", angle="问天气", vitality=0.8)
    model.says("周末还去爬山吗\n听说是晴天", model="chat")
    assert companion.when_due()["action"] == "sent"
    assert companion.chat.new_messages() == ["周末还去爬山吗", "听说是晴天"]
    assert all(words in companion.asked("chat")[0].text for words in ("上周说想去", "问天气"))
    state = companion.state
    assert state["unanswered_count"] == 1
    assert state["send_history"] == [state["last_message_time"]] == [companion.now]
    assert state["last_active_message"] == "周末还去爬山吗\n听说是晴天"
    assert state["next_allowed_time"] >= companion.now + 4 * 3600
    assert companion.tick()["action"] == "skip"
    assert len(model.requests) == 2


def test_a_reply_ends_the_count_and_gives_a_delay_in_minutes(due, clock):
    due.tick()
    clock.advance(minutes=7)
    due.says("在呢")
    due.tick()
    assert (due.state["unanswered_count"], due.state["reply_interval_history"]) == (0, [7])
    assert 30 * 60 <= due.state["next_allowed_time"] - due.now <= 90 * 60
