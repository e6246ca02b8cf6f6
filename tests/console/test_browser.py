"""The console in a real Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from qunyou.assembly import load_plugins
from qunyou.console.server import TOKEN, Console
from qunyou.features.stickers import api as stickers
from qunyou.home import Home
from qunyou.settings.files import read_environment

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

pytestmark = pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="needs chromium")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # A CI machine must have one; where it is not on the PATH, it is Chrome.
        where = {"executable_path": CHROMIUM} if CHROMIUM else {"channel": "chrome"}
        yield playwright.chromium.launch(args=QUIET, **where)


@pytest.fixture
def visit(browser, stopped_bot, clock):
    complaints = []

    def logged_in(width=1200):
        home = Home(stopped_bot.home)
        console = Console(home, load_plugins(home), port=0, clock=clock)
        console.start()
        page = browser.new_page(base_url=console.url, viewport={"width": width, "height": 800})
        page.on("pageerror", complaints.append)
        page.on("console", lambda said: "Security Policy" in said.text and complaints.append(said))
        page.goto("/")
        page.get_by_label("令牌").fill(read_environment(home.env)[1][TOKEN])
        page.get_by_role("button", name="登录").click()
        page.get_by_role("button", name="退出").wait_for()
        return page

    yield logged_in
    for context in browser.contexts:
        context.close()
    assert complaints == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).locator("visible=true").first.click()


def test_from_an_empty_home_to_a_first_reply(stopped_bot, qq, model, visit):
    shutil.rmtree(stopped_bot.home)
    qq.wire.token, group = "napcat-token", qq.group()
    model.says("大家好", "来了来了")
    page = visit(390)
    page.get_by_label("别的接口地址").fill(model.url)
    page.get_by_label("模型名").fill("chat")
    press(page, "试一下并保存")
    expect(page.get_by_role("status")).to_have_text("chat 回答：大家好")
    page.get_by_label("地址", exact=True).fill(qq.wire.settings["url"])
    press(page, "试一下并保存")
    expect(page.get_by_role("alert")).to_contain_text("token")
    page.get_by_label("访问令牌").fill("napcat-token")
    press(page, "试一下并保存")
    page.get_by_label("你自己的 QQ 号").fill("10001")
    press(page, "保存")
    page.get_by_label("群20001").check()
    press(page, "保存")
    page.get_by_label("助手").check()
    press(page, "保存")
    expect(page.get_by_role("status")).to_have_text("性格保存了。")
    stopped_bot.start()
    group.member("小林").asks("在吗")
    assert group.new_messages() == ["来了来了"]


def test_the_listener_follows_a_setting_and_the_comments_stay(bot, group, clock, visit):
    config = bot.home / "config.yaml"
    config.write_text("# 我的注释\n" + config.read_text("utf-8"), "utf-8")
    page = visit()
    page.get_by_role("link", name="设置").click()
    page.get_by_label("触发词").fill("喵喵")
    page.get_by_label("搜索设置").fill("最多分几条")
    expect(page.get_by_label("触发词")).to_be_hidden()
    page.locator('[id="reply.max_bubbles"]').fill("0")
    press(page, "保存")
    expect(page.locator(".wrong")).to_contain_text("不能小于 1。")
    assert "喵喵" not in config.read_text("utf-8")
    page.locator('[id="reply.max_bubbles"]').fill("")
    press(page, "保存")
    expect(page.get_by_role("status")).to_contain_text("保存了")
    clock.advance(2)
    group.member("小林").says("喵喵")
    assert group.new_messages() == ["好的"]
    assert config.read_text("utf-8").startswith("# 我的注释\n")


def test_a_memory_edit_meets_a_conflict_and_a_revision_is_restored(stopped_bot, visit):
    page, file = visit(), stopped_bot.home / "state/chats/group-20001/memory.md"
    page.goto("/memory/group:20001")
    editor = page.get_by_label("记忆文档")
    editor.fill("## 稳定记忆\n- 每周五开黑")
    press(page, "保存")
    expect(page.get_by_role("status")).to_have_text("保存了。")
    editor.fill("## 稳定记忆\n- 每周六爬山")
    file.write_text(file.read_text("utf-8").replace("每周五", "每周日"), "utf-8")
    press(page, "保存")
    expect(page.get_by_role("alert")).to_contain_text("没有保存")
    expect(page.locator("pre")).to_contain_text("每周日开黑")
    assert "爬山" in editor.input_value()
    assert "爬山" not in file.read_text("utf-8")
    press(page, "保存")
    expect(page.get_by_role("status")).to_have_text("保存了。")
    assert "每周六爬山" in file.read_text("utf-8")
    page.locator("li", has=page.locator("ins", has_text="每周五")).get_by_role("button").click()
    expect(page.get_by_role("status")).to_contain_text("恢复")
    assert "每周五开黑" in file.read_text("utf-8")


def test_a_sticker_is_uploaded_and_banned(stopped_bot, visit, draw):
    page = visit()
    page.goto("/stickers")
    page.get_by_label("图片").set_input_files(
        {"name": "开心.png", "mimeType": "image/png", "buffer": draw(1)}
    )
    press(page, "导入")
    press(page, "封禁")
    expect(page.get_by_text("已封禁")).to_be_visible()
    expect(page.get_by_alt_text("开心")).to_have_js_property("naturalWidth", 200)
    assert [each.banned for each in stickers.stickers(stopped_bot.core)] == [True]


def test_no_page_is_wider_than_a_phone(bot, group, visit):
    group.member("名字很长" * 10).asks("https://example.com/" + "a" * 300)
    page = visit(360)
    chat = [f"/chats/group:20001{tab}" for tab in ("", "/decisions", "/replay?mode=smart")]
    for path in [*page.eval_on_selector_all("nav a", "links => links.map(a => a.href)"), *chat]:
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
