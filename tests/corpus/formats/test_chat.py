import pytest

from babblekit.corpus.formats.chat import read_chat, read_chat_header
from babblekit.errors import FileError

HEADER = """@UTF8
@Begin
@Languages:\teng
@Participants:\tANN Ann Target_Child, MOT Mother
@ID:\teng|test|ANN|1;06.15||||Target_Child|||
@ID:\teng|test|MOT|||||Mother|||
@Media:\tvisit, audio
"""


def write_chat(tmp_path, body):
    path = tmp_path / "a.cha"
    path.write_text(f"{HEADER}{body}\n@End\n".replace("•", "\x15"), encoding="utf-8")
    return str(path)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("<I want> [//] I need &-um the doggie@c [: dog] [* p] . [+ imi]", "I want I need um the doggie"),
        ("(be)cause (.) 0is xxx ice+cream &=laughs +...", "cause ice cream"),
        ("no [x 2] ⌈2 ↑way ⌉2 &*ANN:yeah &{l=laughs ba:nana &}l=laughs !", "no no way banana"),
        ("0 [=! cries] .", ""),
    ],
)
def test_read_chat_returns_the_spoken_words_without_codes(tmp_path, line, expected):
    assert read_chat(write_chat(tmp_path, f"*MOT:\t{line} •100_900•\n%com:\tloud")) == [(0.1, 0.9, "MOT", expected)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a •100_200•\n\tball . •300_400•", (0.1, 0.4)),
        ('a ball . •%snd:"visit"_0_400•', (0, 0.4)),
        ("a ball . 100_400", (0.1, 0.4)),
        ("a ball .", (None, None)),
    ],
)
def test_read_chat_spans_all_bullets_of_an_utterance(tmp_path, line, expected):
    assert read_chat(write_chat(tmp_path, f"*MOT:\t{line}\n@Comment:\tlater")) == [(*expected, "MOT", "a ball")]


@pytest.mark.parametrize(
    ("body", "message"),
    [("*MOT\thi .", "line 8"), ("*MOT:\thi . •900_100•", "900_100"), ("*MOT:\thi . •900•", "media bullet")],
)
def test_read_chat_refuses_a_malformed_line(tmp_path, body, message):
    with pytest.raises(FileError, match=message):
        read_chat(write_chat(tmp_path, body))


def test_read_chat_header_identifies_the_target_child_by_role(tmp_path):
    assert read_chat_header(write_chat(tmp_path, "")) == (
        {"ANN": "Target_Child", "MOT": "Mother"},
        "ANN",
        18.5,
        "visit",
    )
