"""Map an ARPAbet or IPA phone to the English phones that model it."""

import functools
import unicodedata

from babblekit.corpus.phonetics import ARPABET

ModelPhones = tuple[tuple[str, ...], ...]
"""The consecutive parts of a phone, such as the two of an affricate. Each has candidate phones, the nearest first."""

# Each entry is the IPA letters, a colon, and their candidates.
_LETTER_TABLE = """
i:IY ɪᵻ:IH,IY e:EY,EH,IH ɛ:EH,AE æ:AE,EH a:AA,AE,AH ɑ:AA,AO ɒ:AA,AO ɔ:AO,OW o:OW,AO ʊᵿ:UH,UW,OW u:UW,W,OW
ʌɐ:AH,AA ə:AH,IH ɜɞ:AH,ER ɝɚ:ER ɨɘ:IH,AH ʉ:UW,IH y:UW,IY ʏ:IH,UW ø:UH,ER,IH œɶ:AH,UH,ER ɵ:UH,AH ɯ:UW,UH,IH ɤ:AH,UH
p:P,B bɓ:B t:T,D ʈ:T,D dɖɗ:D c:K,CH ɟʄ:G,JH k:K,G q:K ɡgɢɠʛ:G ʔʡ:T,SIL ʘ:P ǀǃǂǁ:T,K
mɱ:M nɳ:N ɲ:N,NG,Y ŋɴ:NG,N ɸ:F β:V,B,W f:F v:V θ:TH ð:DH,D s:S z:Z ʃʂɧ:SH ɕ:SH,S ʒʐʑ:ZH,Z ç:HH,SH ʝ:Y,JH
xχ:HH,K,F ɣ:G,HH ʁʀ:R,HH,G ħhʜ:HH ɦ:HH ʕʢ:AA,HH ɬ:SH,TH ɮ:ZH,L ʋⱱ:V,W ɹɻ:R j:Y ɥ:Y,W ɰ:W,G w:W ʍ:W,HH
lɭɫʟɺ:L ʎ:Y,L ʙ:B r:R,D ɾɽ:D,R ʧʨ:CH ʤʥ:JH
"""
_SEQUENCE_TABLE = """
tʃ:CH tɕ:CH tʂ:CH ʈʂ:CH dʒ:JH dʑ:JH dʐ:JH ɖʐ:JH aɪ:AY ai:AY aʊ:AW au:AW eɪ:EY ei:EY oʊ:OW ou:OW ɔɪ:OY
"""
# Ligatures, and the Cyrillic and Greek letters that are typed for the IPA letters that they resemble.
_CANONICAL_LETTERS = str.maketrans({"ʦ": "ts", "ʣ": "dz", "ӕ": "æ", "ә": "ə", "ε": "ɛ", "γ": "ɣ", "φ": "ɸ"})
_UNKNOWN_CANDIDATES = ("AH", "+SPN+")
_VOICED_STOPS = frozenset({"B", "D", "G"})
_ASPIRATION_MARK = "ʰ"
_VOWELS = frozenset({"AA", "AE", "AH", "AO", "AW", "AY", "EH", "ER", "EY", "IH", "IY", "OW", "OY", "UH", "UW"})


def _parse_table(text: str) -> dict[str, tuple[str, ...]]:
    entries = (entry.split(":") for entry in text.split())
    return {symbols: tuple(candidates.split(",")) for symbols, candidates in entries}


_LETTERS = {letter: phones for letters, phones in _parse_table(_LETTER_TABLE).items() for letter in letters}
_SEQUENCES = _parse_table(_SEQUENCE_TABLE)
_MODEL_PHONES = frozenset(phone for phones in (*_LETTERS.values(), *_SEQUENCES.values()) for phone in phones)


@functools.lru_cache(maxsize=4096)
def map_phone(label: str) -> ModelPhones:
    """Return the model phones for one ARPAbet or IPA phone. Length, tone and most other diacritics are ignored."""
    if label in _MODEL_PHONES:
        return ((label,),)
    decomposed = unicodedata.normalize("NFD", ARPABET.get(label, label))
    characters = decomposed.replace("c\u0327", "ç").translate(_CANONICAL_LETTERS)
    letters = "".join(dict.fromkeys(character for character in characters if character in _LETTERS))
    if letters in _SEQUENCES:
        return (_SEQUENCES[letters],)
    parts = [_LETTERS[letter] for letter in letters] or [_UNKNOWN_CANDIDATES]
    if _ASPIRATION_MARK in label:  # English voiced stops model only unaspirated ones
        parts = [part[:1] if _VOICED_STOPS.intersection(part) else part for part in parts]
    return tuple(parts)


@functools.lru_cache(maxsize=4096)
def is_vowel(label: str) -> bool:
    """Return whether any part of a phone is modelled as a vowel."""
    return any(candidates[0] in _VOWELS for candidates in map_phone(label))
