"""Why an image was kept out, or no sticker was sent."""

from qunyou.decisions import declare

BAD_SIZE = declare(
    "the file is {size} bytes, not 1 KB to 5 MB", "文件有 {size} 字节，要在 1 KB 到 5 MB 之间"
)
NOT_AN_IMAGE = declare(
    "not a JPEG, PNG, GIF, WebP or BMP image", "不是 JPEG、PNG、GIF、WebP 或 BMP 图片"
)
DAMAGED = declare("the image is cut off or damaged", "图片不完整或已损坏")
BAD_SIDES = declare(
    "its sides are {sides} pixels, not 96 to 1,500", "边长是 {sides} 像素，要在 96 到 1500 之间"
)
TOO_NARROW = declare("one side is over 3 times the other", "长宽比超过了 3")
TOO_LONG = declare("the animation is too long", "动图太长了")
DUPLICATE = declare("the same as sticker {id}", "和已有的 {id} 重复")
NOT_A_STICKER = declare("judged not to be a sticker", "看起来不是表情包")
BLACKLISTED = declare("a tag holds the blacklisted {word}", "标签里有黑名单上的“{word}”")
REMOVED = declare("an owner removed it", "主人删掉过它")
WITHDRAWN = declare("its message is gone", "发它的那条消息没有了")
FULL = declare(
    "the library is full: remove some, or see stickers.capacity and stickers.replace",
    "表情包库满了，先删掉一些，或者调大 stickers.capacity",
)
NO_DESCRIPTION = declare(
    "it has no description, and there is no vision model",
    "没有能看图的模型，请带上描述：#表情包导入 描述",
)
NOT_EXAMINED = declare("the vision model gave no usable answer", "识图模型没给出能用的结果")
NO_FIT = declare("no sticker fits", "没有合适的表情包", "Import more stickers.", "多导入一些表情包")
TOO_MANY = declare("3 stickers were sent in the last minute", "一分钟内已经发了 3 张表情包")
FITS = declare("sticker {id} fits", "表情包 {id} 合适")
