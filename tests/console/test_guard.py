"""Who gets in, and what never gets out."""

import io
import re

import pytest

SCRIPT = "<script>alert(1)</script>"
VALUES = {"name": "group:20001", "number": 1, "digest": "abcd", "step": "owner"}


def routes(app):
    adapter = app.url_map.bind("localhost")
    return [
        (
            method,
            adapter.build(rule.endpoint, {name: VALUES[name] for name in rule.arguments}, method),
        )
        for rule in app.url_map.iter_rules()
        if rule.endpoint not in ("static", "login")
        for method in rule.methods & {"GET", "POST"}
    ]


def test_every_route_refuses_no_token_a_wrong_host_and_no_csrf_token(app, visitor, clock):
    assert len(routes(app)) > 35
    for method, path in routes(app):
        clock.advance(minutes=6)
        assert app.test_client().open(path, method=method).status_code == 401, path
        for host in ("evil.example", "localhost.evil.example", "10.0.0.5", "[", ""):
            answer = visitor.client.open(path, method=method, headers={"Host": host})
            assert answer.status_code in (400, 403), (path, host)
        if method == "POST":
            for fields in ({}, {"csrf": "wrong"}):
                refusal = 401 if path.startswith("/api/") else 403
                assert visitor.client.post(path, data=fields).status_code == refusal, path


def test_wrong_tokens_are_limited(app, visitor, clock):
    statuses = [visitor.post("/login", token=f"guess{n}").status_code for n in range(11)]
    assert statuses == [401] * 10 + [429]
    assert visitor.api("health").status_code == 429
    clock.advance(minutes=5)
    assert visitor.api("health").status_code == 200
    visitor.post("/logout")
    assert visitor.get("/chats").status_code == 401


@pytest.fixture
def pages(app):
    return [path for method, path in routes(app) if method == "GET" and "/api/" not in path]


def test_markup_in_names_messages_memories_and_file_names_stays_text(
    bot, group, visitor, pages, learns, draw
):
    group.member(SCRIPT).asks(SCRIPT)
    learns(f"爱写 {SCRIPT}")
    name = "<img src=x onerror=alert(1)>"
    answers = [
        visitor.post("/memory/group:20001/consolidate"),
        visitor.post(
            "/knowledge", files=(io.BytesIO(f"{SCRIPT}：{SCRIPT}".encode()), f"{name}.txt")
        ),
        visitor.post("/stickers", files=(io.BytesIO(draw(1)), f"{name}.png"), description=SCRIPT),
        visitor.post("/personas", action="try", text=SCRIPT, line=SCRIPT, name=SCRIPT),
        visitor.get(f"/chats/group:20001?q={SCRIPT}"),
    ]
    assert all("&lt;script&gt;alert" in answer.text for answer in answers)
    for answer in (*answers, *map(visitor.get, pages)):
        assert answer.status_code < 500
        assert not re.search(r"<script>|<img src=x|(src|href)=.(http|//)", answer.text)
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


def test_no_page_sends_a_secret_back(bot, model, visitor, pages):
    secrets = ["key&one<1>", "tok", "header-value-9", "hook-path-77"]
    bot.write(".env", f"MY_KEY='{secrets[0]}'\n")
    bot.configure(
        models={"chat": {"key_env": "MY_KEY", "extra_body": {"k": secrets[0]}}},
        alerts={"ntfy_token": f"{secrets[1]}!", "webhook": f"{model.url}/{secrets[3]}"},
        mcp={"servers": {"a": {"url": model.url, "enabled": False, "headers": {"X": secrets[2]}}}},
    )
    model.fails(401, f"wrong key {secrets[0]}")
    answers = [
        visitor.post("/setup/model", url=model.url, model="chat", key=secrets[0]),
        visitor.post("/upkeep/doctor", report=""),
        visitor.api("health"),
        *map(visitor.get, pages),
    ]
    assert "wrong key" in answers[0].text
    for answer in answers:
        assert not re.search(r"key&(amp;)?one|tok!|header-value-9|hook-path-77", answer.text)
