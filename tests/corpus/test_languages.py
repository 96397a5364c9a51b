import pytest

from babblekit.corpus import espeak
from babblekit.corpus.languages import resolve_language
from babblekit.errors import BabblekitError


@pytest.mark.parametrize(
    ("code", "spellings"),
    [
        ("es", ["es", "spa", " Spanish ", "ES", "es_ES", "Spanish (Spain)"]),
        ("es-419", ["es_MX", "es-AR", "spa-MX", "Spanish (Latin America)"]),
        ("cmn", ["zh", "cmn", "zho", "zh-CN", "zh_Hans_CN", "zh-TW", "Mandarin", "Chinese"]),
        ("yue", ["yue", "zh-HK", "Cantonese"]),
        ("en-us", ["en", "eng", "en-US", "English", "en_AU"]),
        ("en-gb", ["en_GB"]),
        ("fr-fr", ["fr", "fra", "fre", "French", "fr-CA", "French (Canada)"]),
        ("pt-br", ["pt_BR", "por-BR"]),
        ("mi", ["Maori", "Māori"]),
    ],
)
def test_resolve_language_accepts_codes_locales_and_names(code, spellings):
    assert {resolve_language(spelling) for spelling in spellings} == {code}


def test_resolve_language_maps_each_voice_code_and_name_to_that_voice():
    for code, name in espeak.list_voices().items():
        assert resolve_language(code) == resolve_language(name) == code


def test_resolve_language_refuses_an_unknown_language_with_the_nearest_code():
    with pytest.raises(BabblekitError, match=r"'Spansh'.*nearest is 'es'"):
        resolve_language("Spansh")
