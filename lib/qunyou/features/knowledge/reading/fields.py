"""What people call the columns of a table, or the keys of an object."""

import re
from collections.abc import Mapping
from functools import lru_cache

from qunyou.features.knowledge.reading.drafts import Draft
from qunyou.settings.fields import plain

# In order of preference, where a table has several of a kind.
_NAMES = {
    "term": "meme term headword word keyword title name key 梗 梗名 词 词条 词语 词汇 术语 名词 "
    "关键词 关键字 标题 名称 名字 条目 缩写 黑话",
    "question": "question q 问题 问 提问 常见问题",
    "text": "meaning answer definition text content explanation description value a 含义 释义 意思 "
    "解释 词义 定义 答案 回答 答 解答 回复 内容 正文 文本 说明 描述 翻译",
    "origin": "origin 出处 来源 起源",
    "type": "type_cn",
}
_ROLES = {
    name.replace("_", ""): (role, rank)
    for role, names in _NAMES.items()
    for rank, name in enumerate(names.split())
}
_LABELS = {"origin": "出处", "type": "类型"}
EXPECTED = "term and meaning (词条, 释义), or question and answer (问题, 答案)"


@lru_cache(maxsize=256)
def roles_of(names: tuple[str, ...]) -> dict[str, int]:
    """Where among these names each role is."""
    best: dict[str, tuple[int, int]] = {}
    for index, name in enumerate(names):
        bare = re.sub(r"\(.*\)|[\s_*:-]", "", plain(name[:60]).lower())
        if found := _ROLES.get(bare) or _ROLES.get(bare.removesuffix("s")):
            role, rank = found
            best[role] = min(best.get(role, (rank, index)), (rank, index))
    return {role: index for role, (_, index) in best.items()}


def draft_of(line: int, values: Mapping[str, str]) -> Draft:
    """From a row's or an object's values, by role."""
    text = values.get("text", "").strip()
    for role, label in _LABELS.items():
        if text and (more := values.get(role, "").strip()):
            text += f"\n{label}：{more}"
    if question := values.get("question"):
        return Draft(line, question, text, "question")
    return Draft(line, values.get("term", ""), text)
