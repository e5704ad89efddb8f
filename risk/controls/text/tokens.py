"""Tokenisation and stop words."""

import re
import unicodedata
from collections.abc import Sequence

_MARKS = "".join(sign for sign in map(chr, range(0x300, 0x1E00)) if unicodedata.category(sign)[0] == "M")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese have no spaces, so each character counts as a word
_LETTERS = rf"(?:[^\W_{_UNSPACED}][{_MARKS}]*)+"  # `\w` leaves out the vowel signs of scripts such as Hindi's
_TOKEN = re.compile(rf"{_LETTERS}(?:(?:['&]|(?<=\d)[.,](?=\d)){_LETTERS})*|[^\s_]")
_LINK = re.compile(r"(?:https?://|www\.)\S+", re.IGNORECASE)
_TAG = re.compile(r"</?(?:a|b|br|div|em|font|i|li|ol|p|span|strong|u|ul)(?:\s+\w+=[^<>]{0,500})?\s*/?>", re.IGNORECASE)
_HYPHEN = re.compile(r"(?<=\w)-(?=\w)")


def word_set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


# Short on purpose: the usual lists hold words that matter in finance, such as interest, amount, bill, call and put.
ENGLISH = word_set(
    """a about after again all also am an and any are as at be because been before being both but by can could did do
    does doing during each for from had has have having he her here him his how i i'd i'll i'm i've if in into is it
    it's its just me my of on or our she should so some such than that that's the their them then there there's these
    they this those to too very was we we're we've were what what's when where which while who whom why will with would
    you you're your"""
)
NEGATIONS = word_set(
    """no not never nor neither none nothing without cannot can't couldn't didn't doesn't don't hadn't hasn't haven't
    isn't aren't wasn't weren't won't wouldn't"""
)
# German, French, Spanish, Italian, Portuguese and Dutch, less those that are also English words or finance's codes.
FOREIGN = word_set(
    """der das und ist nicht ein eine einer dem den für von zu zum zur auf wurde wird wegen nach bei durch im sich ich
    le les une du et dans pour avec sur pas été qui que aux au la de en el los las una del por para con fue se y
    il della che sono gli di è não uma em foi pelo pela het een niet voor naar zijn"""
)
STOP_WORDS = ENGLISH | FOREIGN


def plain(text: str) -> str:
    """The text without links and the tags of formatted mail, in Unicode's usual forms."""
    return _TAG.sub(" ", _LINK.sub(" ", unicodedata.normalize("NFKC", text))).replace("\u2019", "'").strip()


def tokens(text: str) -> list[str]:
    """The words, numbers and signs of a text in small letters. A hyphen parts words, and a new line is a full stop."""
    return _TOKEN.findall(_HYPHEN.sub(" ", plain(text).lower()).replace("\n", " . "))


def is_word(token: str) -> bool:
    """Whether a token has a letter, and is not an amount such as 5m."""
    return token[0].isalpha()


def is_foreign(text: Sequence[str]) -> bool:
    """Whether the tokens are plainly not English, by their script or their small words. A terse text may pass."""
    words = [token for token in text if is_word(token)]
    other_script = sum(word[0] > "\u024f" for word in words)
    foreign, english = len(FOREIGN.intersection(words)), len(ENGLISH.intersection(words))
    return 2 * other_script > len(words) or foreign > max(english, 1)
