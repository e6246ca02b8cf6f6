"""The fonts that will do, and what to do without one for emoji."""

import re

CHINESE_FAMILIES = (
    "Noto Sans CJK SC",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Source Han Sans CN",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Heiti SC",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "DengXian",
    "SimHei",
    "Noto Serif CJK SC",
    "SimSun",
    "Droid Sans Fallback",
)
NO_FONT = (
    "no font with Chinese is installed. Install fonts-noto-cjk (Debian, Ubuntu) or your system's "
    "Noto Sans CJK package, or set render.font to a font file."
)
_EMOJI = re.compile("[\U0001f000-\U0001faff\u231a-\u231b\u23e9-\u23fa\u2728\u2757\ufe0f\u200d]")
# Those that carry a table's meaning, as signs that Typst's own fonts have.
_SIGNS = str.maketrans("✅❌❎⭐⭕❓🟢🔴", "✓✗✗★○?●○")


def without_emoji(text: str) -> str:
    return _EMOJI.sub("", text.translate(_SIGNS))
