import json
from base64 import b64encode, encodebytes, urlsafe_b64encode
from hashlib import sha256
from random import Random

import pytest
from logs import chat, native, read, write

import judge_engine
from judge_engine import corpus_from
from judge_engine.transcripts.marks import without_marks
from judge_engine.transcripts.parts import join
from judge_engine.transcripts.rendering import marked_parts
from judge_engine.transcripts.views import View


def png(seed, size=300):
    return b"\x89PNG\r\n\x1a\n" + Random(seed).randbytes(size)


def uri(data, media_type="image/png"):
    return f"data:{media_type};base64,{b64encode(data).decode()}"


def block(data):
    return {"type": "image_url", "image_url": {"url": uri(data)}}


PNG = png(0)
ENCODED = b64encode(PNG).decode()


def corpus_of(*turns):
    return corpus_from([native(messages=[*turns, chat()[1]])])


@pytest.mark.parametrize(
    "fields",
    [
        {"content": [block(PNG)]},
        {"content": [{"type": "input_image", "image_url": uri(PNG)}]},
        {"content": [{"type": "image", "image": uri(PNG, "image/jpeg")}]},
        {"content": [{"type": "image", "source": {"type": "base64", "data": ENCODED}}]},
        {"content": [{"type": "image", "base64": ENCODED, "mime_type": "image/png"}]},
        {"content": [{"image": {"format": "png", "source": {"bytes": PNG}}}]},
        {"parts": [{"inlineData": {"mimeType": "image/png", "data": urlsafe_b64encode(PNG).decode()}}]},
        {"parts": [{"type": "blob", "modality": "image", "content": ENCODED}]},
        {"images": [ENCODED]},
        {"content": uri(PNG)},
        {"content": ENCODED},
        {"content": encodebytes(PNG).decode().strip()},
    ],
)
def test_an_embedded_picture_is_kept_beside_its_placeholder(fields):
    corpus = corpus_of({"role": "user"} | fields)
    turn = corpus.load(0).messages[0]
    assert (turn.text, corpus.index["images"][0], corpus.index["other_media"][0]) == ("[image]", 1, 0)
    assert [(i.at, i.media_type, i.data, i.digest) for i in turn.images] == [
        (0, "image/png", PNG, sha256(PNG).hexdigest())
    ]


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (f"See {uri(Random(0).randbytes(6000))} here", "See [image] here"),
        (json.dumps({"shot": uri(PNG), "ok": 1}).replace("/", "\\/"), '{"shot": "[image]", "ok": 1}'),
        (json.dumps({"out": encodebytes(PNG).decode() + "$ ls"}), '{"out": "[image]\\n$ ls"}'),
        (uri(b"%PDF-1.7" + PNG, "application/pdf"), "[document]"),
        (b64encode(b"RIFF0000WAVE" + PNG).decode(), "[audio]"),
        (b64encode(b"\0\0\0\x18ftypmp42" + PNG).decode(), "[video]"),
        ('f"data:image/png;base64,{shot}"', 'f"data:image/png;base64,{shot}"'),
        (b64encode(b"rm -rf / " * 20).decode(), b64encode(b"rm -rf / " * 20).decode()),
    ],
)
def test_encoded_media_is_never_shown_as_text_in_any_channel(given, shown):
    calls = [{"function": {"name": "f", "arguments": given}}]
    turn = {"role": "assistant", "content": given, "reasoning_content": given, "tool_calls": calls}
    said, result, _ = corpus_of(turn, {"role": "tool", "content": given, "error": given}).load(0).messages
    assert {said.text, said.reasoning, said.tool_calls[0].arguments, result.text, result.error} == {shown}


def test_a_picture_by_address_stays_a_placeholder_and_is_counted(tmp_path):
    (path := tmp_path / "a.png").write_bytes(PNG)
    linked = [
        {"type": "image", "image": str(path)},
        {"type": "image_url", "image_url": {"url": path.as_uri()}},
    ]
    corpus = corpus_of({"role": "user", "content": [*linked, block(PNG), "pixels[image]"]})
    assert [image.at for image in corpus.load(0).messages[0].images] == [16]
    found = judge_engine.describe(corpus)
    assert (found.images, found.other_media) == (1, 2)


def test_a_picture_is_stored_once_and_leaves_the_digest_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_ENGINE_HOME", str(tmp_path / "home"))
    large = png(1, 100_000)
    rows = [native(item_id=n, messages=chat([block(large), "Who?"])) for n in range(10)]
    corpus = read(write(tmp_path / "a.jsonl", *rows))
    assert sum(path.stat().st_size for path in (tmp_path / "home").rglob("*")) < 1.2 * len(large)
    assert corpus.load(9).messages[0].images[0].data == large
    assert not next(corpus.load_many([9], images=False)).messages[0].images
    assert corpus.digest == corpus_from(row | {"messages": chat("[image]\nWho?")} for row in rows).digest
    assert corpus_from([corpus.load(9)]).load(0) == corpus.load(9)


def test_the_same_words_about_another_picture_are_another_item(tmp_path):
    rows = [{"model": m, "messages": chat([block(png(n)), "Who?"])} for m in "ab" for n in range(3)]
    assert (
        read(write(tmp_path / "a.jsonl", *rows)).index["item_id"].value_counts()["count"].to_list() == [2] * 3
    )


def test_each_picture_keeps_its_place_through_masks_and_views():
    shots = [png(n) for n in range(9)]
    steps = [
        {"role": "tool", "content": [f"GPT-4o [image] \U000f0001 step {n}", block(s)]}
        for n, s in enumerate(shots)
    ]
    transcript = corpus_of(chat()[0], *steps).load(0)
    parts, images = marked_parts(transcript, View(), whole=True, sends=lambda image: image.data != shots[4])
    for view, count in [(View(), [8]), (View("keep", "last_third"), [3]), (View("remove", "tools"), [0])]:
        text, placed = without_marks(join(view.apply(parts)), len(images))
        assert len(placed) in count
        for at, number in placed:
            assert text[at:].startswith("[image]")
            assert text[:at].endswith(f"step {shots.index(images[number].data)}\n")
