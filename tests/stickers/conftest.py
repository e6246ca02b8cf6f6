import io
import json
import random

import pytest
from PIL import Image, ImageDraw


class Drawing:
    @staticmethod
    def image(seed, size=(240, 240), caption=""):
        rng, image = random.Random(seed), Image.new("RGB", (240, 240), "white")
        pen = ImageDraw.Draw(image)
        for _ in range(14):
            x, y = rng.randrange(180), rng.randrange(140)
            box = x, y, x + rng.randrange(20, 90), y + rng.randrange(20, 60)
            pen.ellipse(box, tuple(rng.choices(range(256), k=3)), "black", 2)
        pen.text((70, 205), caption, "black", font_size=24, stroke_width=1)
        return image.resize(size, Image.Resampling.LANCZOS)

    def __call__(self, seed, kind="PNG", size=(240, 240), caption="", **options):
        self.image(seed, size, caption).save(data := io.BytesIO(), kind, **options)
        return data.getvalue()

    def animation(self, seeds, kind="GIF", size=(240, 240)):
        first, *rest = (self.image(seed, size) for seed in seeds)
        first.save(data := io.BytesIO(), kind, save_all=True, append_images=rest, duration=80)
        return data.getvalue()


@pytest.fixture
def draw():
    return Drawing()


@pytest.fixture
def verdict():
    def answer(*tags, sticker=True, description="一只白猫捂着嘴偷笑，适合看热闹的时候发"):
        tags = tags or ("偷笑", "得意", "白猫")
        return json.dumps({"sticker": sticker, "description": description, "tags": tags})

    return answer


@pytest.fixture
def blind(stopped_bot):
    stopped_bot.configure(models={"chat": {"sees_images": False}})
    return stopped_bot
