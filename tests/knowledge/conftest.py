import pytest

from qunyou.features.knowledge import api


@pytest.fixture
def take(stopped_bot, tmp_path):
    """Writes a file, and imports it."""

    def write_and_import(name, contents, chat=None, **options):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return api.import_sources(stopped_bot.core, [str(path)], chat, **options)

    return write_and_import


@pytest.fixture
def held(stopped_bot):
    return lambda: [str(each) for each in api.entries(stopped_bot.core)]


@pytest.fixture
def found(stopped_bot):
    def titles(query, chat=None, **options):
        return [hit.entry.title for hit in api.search(stopped_bot.core, query, chat, **options)]

    return titles
