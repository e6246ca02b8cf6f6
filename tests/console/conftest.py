import io
import json
import random
import re

import pytest
from PIL import Image, ImageDraw

from qunyou.assembly import load_plugins
from qunyou.console.app import create_app
from qunyou.console.site import Site
from qunyou.home import Home

TOKEN = "the-consoles-token"


class Visitor:
    """A logged-in browser, without the browser."""

    def __init__(self, app):
        self.app, self.client = app, app.test_client()
        self.post("/login", token=TOKEN)

    def get(self, path):
        return self.client.get(path, follow_redirects=True)

    def post(self, path, fields=None, **more):
        csrf = re.search(r'name="csrf" value="(.*?)"', self.get("/login").text)[1]
        data = {"csrf": csrf, **(fields or {}), **more}
        return self.client.post(path, data=data, follow_redirects=True)

    def api(self, route, **options):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        method = "POST" if options else "GET"
        return self.app.test_client().open(
            f"/api/{route}", method=method, headers=headers, **options
        )


@pytest.fixture
def app(stopped_bot, clock):
    home = Home(stopped_bot.home)
    return create_app(Site(home, load_plugins(home), clock), TOKEN, "127.0.0.1")


@pytest.fixture
def visitor(app):
    return Visitor(app)


@pytest.fixture
def draw():
    def picture(seed):
        rng, image, data = random.Random(seed), Image.new("RGB", (200, 200), "white"), io.BytesIO()
        for _ in range(25):
            x, y = rng.randrange(150), rng.randrange(150)
            ImageDraw.Draw(image).ellipse((x, y, x + 50, y + 50), fill=tuple(rng.randbytes(3)))
        image.save(data, "PNG")
        return data.getvalue()

    return picture


@pytest.fixture
def learns(model):
    """Has the memory model draw one fact from the first line of its next batch."""

    def learn(text):
        def answer(request):
            batch = re.search(r"batch_id: (\S+)", request.text)[1]
            sources = re.findall(r"^\[(m\d+)\]", request.text, re.M)[:1]
            operation = {"op": "add", "section": "stable", "text": text, "sources": sources}
            return json.dumps({"batch_id": batch, "operations": [operation]})

        model.says(answer)

    return learn
