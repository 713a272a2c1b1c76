import contextlib
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llama_watchdog.userfiles.document import Document
from llama_watchdog.userfiles.encoding import MAX_FILE_BYTES, read_text
from llama_watchdog.userfiles.problems import BadInputError

LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
DEEP_BY_ALIAS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 50))


def test_scalars_stay_text():
    assert Document("f", "a: 22:00\nb: off\nc: 012\nd:\ne: 'null'").data == {
        "a": "22:00",
        "b": "off",
        "c": "012",
        "d": None,
        "e": "null",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["main", "83°C", "€5", "ÄÖÜ", "Größe ändern", "FyK+"])
def test_a_short_file_keeps_its_letters_in_each_encoding(tmp_path, encoding, name):
    (tmp_path / "f.yaml").write_bytes(f"name: {name}\r\n".encode(encoding))
    assert Document.read(tmp_path / "f.yaml").data == {"name": name}


@pytest.mark.parametrize(("encoding", "comment"), [("gbk", "模型服务器"), ("cp1251", "дома")])
def test_a_comment_in_another_code_page_does_no_harm(tmp_path, encoding, comment):
    (tmp_path / "f.yaml").write_bytes(f"# {comment}\ninterval: 2s\n".encode(encoding))
    assert Document.read(tmp_path / "f.yaml").data == {"interval": "2s"}


@pytest.mark.parametrize(
    "data", [bytes(range(256)) * 4, "name: 温度、83°C".encode("shift_jis")], ids=["binary", "sjis"]
)
def test_a_file_whose_encoding_cannot_be_told_is_refused(tmp_path, data):
    (tmp_path / "f.yaml").write_bytes(data)
    with pytest.raises(BadInputError, match="save it as UTF-8"):
        Document.read(tmp_path / "f.yaml")


@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"a\0:\0 \0b\0c\0", b"a: b"]), st.binary())
def test_any_bytes_give_text_or_a_message(tmp_path_factory, start, rest):
    (path := tmp_path_factory.getbasetemp() / "any").write_bytes(start + rest)
    with contextlib.suppress(BadInputError):
        assert "\r" not in read_text(path)


def test_merged_keys_yield_to_own_and_earlier_ones():
    data = Document("f", "x: [&a {k: a, l: a}, &b {k: b, m: b}]\ny: {<<: [*a, *b], l: own}").data
    assert data["y"] == {"k": "a", "l": "own", "m": "b"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a: !!python/object/apply:os.system [touch pwned]", "f:1:4: YAML tags are not allowed"),
        (LAUGHS, "more than 100,000 values"),
        ("[" * 100_000, "nested more than 20 levels"),
        (DEEP_BY_ALIAS, "nested more than 20 levels"),
        ("a: &a [*a]", "f:1:8: this alias has no finished anchor"),
        ("a: 1\n---\nb: 2", "f:3:1: a file holds one YAML document"),
        ('a: "C:\\models"', "single quotes"),
        ("a: \x07", "f:1:4: this control character"),
    ],
    ids=["tag", "aliases", "depth", "depth by alias", "loop", "two documents", "backslash", "control"],
)
def test_refusals(text, complaint):
    with pytest.raises(BadInputError) as caught:
        Document("f", text)
    assert complaint in str(caught.value)


def test_a_syntax_error_does_not_quote_the_line():
    with pytest.raises(BadInputError) as caught:
        Document("f", "notify: [tgram://s3cret/1\ninterval: 2s: x")
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda path: path.write_bytes(b"#" * (MAX_FILE_BYTES + 1)), "larger than the limit of 512 KiB"),
        (lambda path: path.symlink_to("/dev/zero"), "larger than the limit"),
        (lambda path: path.write_bytes(b"GGUF\x03\0\0\0\xff\xfe\0"), "not a text file"),
        (os.mkfifo, "a pipe"),
        (os.mkdir, "Is a directory"),
        (lambda path: None, "No such file"),
    ],
)
def test_files_that_cannot_be_yaml(tmp_path, make, complaint):
    make(tmp_path / "f.yaml")
    with pytest.raises(BadInputError, match=complaint):
        Document.read(tmp_path / "f.yaml")


@given(
    st.lists(
        st.sampled_from([*"[]{}:,-?&*!|>'\"#%@\\\n\t a1", "<<", ": ", "- ", "---", "%YAML 9.9", "\\U99999999"])
    ).map("".join)
)
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        line = Document("f", text).place().line
    except BadInputError as error:
        line = error.problems[0].place.line
    assert 1 <= line <= text.count("\n") + 1
