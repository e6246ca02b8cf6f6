"""Doctor, its report, backups and cleaning up. All work where the settings are broken."""

from datetime import datetime
from typing import Any

from flask import Blueprint, abort, render_template, request, send_file
from flask.typing import ResponseReturnValue

from qunyou.console import wording
from qunyou.console.site import done, site, tell, typed
from qunyou.ops import cleanup
from qunyou.ops.backup import check_backup, make_backup
from qunyou.ops.doctor import as_markdown, examine
from qunyou.ops.sizes import spell_size
from qunyou.plugin import Finding

page = Blueprint("upkeep", __name__, url_prefix="/upkeep")
_WORST_FIRST = ("failure", "warning", "ok")


def _now() -> datetime:
    return site().clock.now().astimezone()


def _findings() -> list[Finding]:
    online = typed("depth") == "online"
    return list(examine(site().home, site().plugins, online=online, clock=site().clock))


@page.get("")
def show(**results: Any) -> str:
    backups = sorted((site().home.root / "backups").glob("*.zip"), reverse=True)
    sizes = {path.name: path.stat().st_size for path in backups}
    return render_template("upkeep.html", backups=sizes, spell_size=spell_size, **results)


@page.post("/doctor")
def doctor() -> ResponseReturnValue:
    findings = _findings()
    if "report" not in request.form:
        return show(findings=sorted(findings, key=lambda each: _WORST_FIRST.index(each.level)))
    headers = {
        "Content-Type": "text/markdown; charset=utf-8",
        "Content-Disposition": "attachment; filename=qunyou-report.md",
    }
    return as_markdown(site().home, findings), headers


@page.post("/backup")
def back_up() -> ResponseReturnValue:
    made = make_backup(site().home, site().plugins.catalog, _now())
    for warning in made.warnings[:3]:
        tell(wording.sentence(warning), "warning")
    return done(f"备份好了：{made.manifest.files} 个文件，{spell_size(made.size)}。", "upkeep.show")


@page.get("/backup/<name>")
def download(name: str) -> ResponseReturnValue:
    backups = (site().home.root / "backups").glob("*.zip")
    path = next((each for each in backups if each.name == name), None) or abort(404)
    if check_backup(path).with_secrets:
        abort(403, "这个备份带着密钥，只能从服务器上直接拷走。")
    return send_file(path, as_attachment=True)


@page.post("/cleanup")
def clean_up() -> ResponseReturnValue:
    if not typed("token"):
        return show(preview=cleanup.preview(site().home, _now()))
    cleaned = cleanup.clean(site().home, typed("token"), _now())
    freed = spell_size(cleaned.freed_bytes)
    return done(f"删了 {len(cleaned.deleted)} 个文件，腾出 {freed}。", "upkeep.show")
