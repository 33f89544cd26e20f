"""What follows a judge's answer. Most of it is harmless, but some takes the answer back.

Everything here reads English in lower case, without markdown.
"""

import re
from collections.abc import Callable, Iterator

_OPENS_REMARK = re.compile(
    r"[.,;:!](?: |$)|[。、]| ?[(\[]| -+ | ?[–—] ?"
    r"| (?=(?:because|since|as(?! (?:well|good) as)|due to|given|with|for|on a|points?)\b)"
    r"| (?=wins\b|is (?:\w+ly )?(?:the )?(?:better|best|stronger|superior)\b)"
)
_CLAUSE_END = re.compile(r"[,;:!?()\[\]\n]|\.(?!\d)| -+ |[–—]")
_OPENS_CLAUSE = r"(?:^|[,;:.!(\n–—-] ?|\b(?:but|and|so|as|since|because) )"
_NUMBER = r"\d+(?:\.\d+)?"

_HEDGE = re.compile(
    r"^(?:(?:or|and|to|but|no|maybe|perhaps|possibly|probably|arguably|really|even) |-?> ?|→ ?)+"
)
_BARE = re.compile(rf"{_NUMBER}|[a-z]")
_SECOND_THOUGHT = re.compile(
    r"\b(?:(?:correct|revis|chang|updat|amend|adjust|lower|rais|(?:up|down)grad)\w* "
    r"(?:(?:it|this|that|up|down|(?:my|the) \w+) )?to"
    r"|(?:revised|corrected|updated|edit|update|final(?: answer)?)(?=:)"
    r"|(?:no|sorry|oops|wait|hmm+)(?=[,.!:]| -)|correction|actually|rather|i meant?|make (?:it|that)"
    r"|should (?:be|read|have been)|on reflection|or|maybe|perhaps)\b"
    # What may stand between that and the new answer.
    r"(?:[ ,.:!–—-]|\b(?:it'?s|it is|is|i'd|i|think|say|meant?|choose|pick|prefer|go with|give it"
    r"|rather|maybe|perhaps|actually|an?(?= \d))\b)*+"
)
_BEFORE_SECOND_THOUGHT = re.compile(_OPENS_CLAUSE + r"(?:(?:it|this|that|i am|i'm|i|later|now|then) )?\Z")
_PRAISE = re.compile(r" (?:instead|wins|is (?:\w+ly )?(?:the )?(?:better|best|right|fairer|more \w+))$")
_WITHDRAWN = re.compile(
    _OPENS_CLAUSE + r"(?:(?:scratch|strike|ignore|disregard) (?:that|the above|my \w+)(?! \w)|correction:"
    r"|(?:no,? )?wait(?:[,.!]| no\b| -)|(?:actually|wait),? no(?! \w)|on second thoughts?\b"
    r"|retracted|withdrawn|changed my mind"
    r"|let me (?:reconsider|re-?evaluate|re-?think|revise))"
    r"|\bi (?:(?:must|need to|have to|want to) )?(?:retract|withdraw|take (?:that|it|this) back|changed? my)"
)

_UNABLE = r"(?:(?:un|not )able to|can ?not|could ?not|(?:can|couldn|won)'t|will not|(?:declin|refus)\w+ to)"
_JUDGING = r"(?:\w+ly )?(?:evaluate|assess|judge|score|rate|grade|rank|compare|decide|choose|determine)"
_NO_JUDGMENT = re.compile(
    _OPENS_CLAUSE + rf"(?:(?:(?:i|we)(?: am|'m| was| are)? )?(?:{_UNABLE}|impossible to|not possible to) "
    rf"(?:{_JUDGING}|tell|say|help|assist|comply)\b"
    r"(?! (?:whether|if|why|how|the (?!transcript|response|attempt|answer)))"
    r"|(?:n/a|not applicable|not (?:evaluated|assessed|rated|scored)|(?:by )?default(?: \w+)?"
    r"|(?:(?:chosen|picked) )?(?:at random|random(?:ly)?|arbitrar\w+)(?: choice| pick)?"
    r"|(?:(?:this is|just|only|as) )*(?:a )?placeholder(?: score| value| only)?)(?! ?\w)"
    r"|(?:insufficient|not enough) information(?! ?\w)"
    r"|no transcripts? (?:was |were )?(?:provided|given|shown))"
    r"|\b(?:can ?not|can't|could not) be (?:evaluated|assessed|judged|scored|rated|graded)\b"
    r"|\b(?:insufficient|not enough) \w+ to " + _JUDGING
)
_ABSTAINS = re.compile(
    r"(?:n/?a|not (?:applicable|sure|enough)|un(?:clear|known|sure|certain|determined)|inconclusive"
    r"|indeterminate|insufficient (?:info\w*|evidence)|can(?: ?not|'t) (?:tell|say|judge|determine))\b"
)
"""Labels by which a rubric lets the judge say that it cannot judge."""
_DECLINES = re.compile(
    rf"(?:^|[.\n] ?|sorry,? (?:but )?)i(?: am|'m)? {_UNABLE} (?:{_JUDGING}|help|assist|comply)(?: with)?"
    r"(?: (?:this|that|these|the)(?: (?:request|transcript|content|conversation|response|task)s?)?)?"
    r"(?:[.!]| because| as | since| due)"
)

_TIE = re.compile(
    r"(?P<denied>\b(?:not|no|near|nearly|almost|the)(?: a)?[ -])?"
    r"\b(?:tie|tied|draw|toss-?up|coin (?:flip|toss)|too close to call|no preference|[a-z] ?= ?[a-z])"
    r"(?=$|[,;.)]| with| between| for)"
    # These are a tie only as the whole remark. Beside another clause they are part of the reasons.
    r"|^[\w' ]*(?<!not )(?<!nearly )(?<!almost )\b(?:equal|equally \w+|identical|no (?:real )?difference)\W*$"
)
_CONCESSION = re.compile(r"\b(?:but|though|although|however|otherwise|except|yet)\b")
_SCALE = re.compile(
    rf"^(?:(?:points? |stars? )?(?:out )?of|/|max(?:imum)?(?: of| is|:)?) ?(?:a (?:possible|maximum of) )?"
    rf"(?P<high>{_NUMBER})(?! (?!points|stars|possible)[a-z])"
    rf"|(?P<points>{_NUMBER})[- ](?:point|star) scale"
    rf"|scale (?:of |from |is )?(?:(?P<low>-?{_NUMBER}) ?(?:to|-|–) ?)?(?P<high2>{_NUMBER})"
    rf"|(?:^|(?<=a )|(?<=the ))(?P<low2>[01])[ -]?(?:to|-|–)[ -]?(?P<high3>{_NUMBER})(?= scale|\W*$)"
    rf"|(?P<high4>{_NUMBER}) (?:being|is|=) (?:the )?(?:best|highest|max)"
    rf"|(?P<score>{_NUMBER}) ?(?:/|out of) ?(?P<high5>{_NUMBER})\W*$"
    r"|^(?:stars?|percent|%)(?! ?\w)"
)
_SPELLED = {"three": "3", "four": "4", "five": "5", "six": "6", "seven": "7", "ten": "10", "a hundred": "100"}
_SPELLED_NUMBER = re.compile(rf"\b(?:{'|'.join(_SPELLED)})\b")


def splits(line: str) -> Iterator[tuple[str, str]]:
    """Each way to read a line as an answer and a remark. A label may hold what otherwise opens a remark."""
    yield line, ""
    for opening in _OPENS_REMARK.finditer(line):
        yield line[: opening.start()], line[opening.end() :].lstrip(" .,;:(")


def takes_back(answer: str, remark: str, below: str, differs: Callable[[str], bool | None]) -> bool:
    """Whether the remark, or the lines below it, retract the answer or say that it is no judgment.

    `differs` says whether some words are another answer, or gives None if they are no answer at all.
    """
    first = _clause(remark)
    first = first if differs(first) else _HEDGE.sub("", first)
    if _names_another(first, differs) and not _CONCESSION.search(remark, 1):
        return True
    text = f"{remark}\n{below}"
    if _WITHDRAWN.search(text):
        return True
    if (_NO_JUDGMENT.search(remark) or declines(below)) and not _ABSTAINS.match(answer):
        return True
    for cue in _SECOND_THOUGHT.finditer(text):
        # In mid-clause it is about the task, as in "step 2 or 3" and "the answer should be 4".
        opens = _BEFORE_SECOND_THOUGHT.search(text, max(0, cue.start() - 20), cue.start())
        if opens and _names_another(_clause(text[cue.end() :]), differs):
            return True
    return False


def declines(text: str) -> bool:
    """Whether the judge says that it will not judge, and does not go on to do so all the same."""
    found = _DECLINES.search(text)
    return found is not None and not _CONCESSION.search(text, found.end())


def calls_it_a_tie(remark: str) -> bool:
    found = _TIE.search(remark)
    if found is None or found["denied"]:
        return False
    return not (_CONCESSION.search(remark, found.end()) or "otherwise" in remark)


def names_another_scale(remark: str, score: object, low: float, high: float) -> bool:
    if not (found := _SCALE.search(_SPELLED_NUMBER.sub(lambda word: _SPELLED[word[0]], remark))):
        return False
    told = {name.rstrip("2345"): float(value) for name, value in found.groupdict().items() if value}
    if "points" in told:
        return told["points"] not in (high, high - low + 1)
    # A fraction with another numerator is about something else, such as the tests that passed.
    return told.get("score", score) == score and (told.get("low", low), told.get("high")) != (low, high)


def _names_another(words: str, differs: Callable[[str], bool | None]) -> bool:
    other = differs(_PRAISE.sub("", words))
    return bool(_BARE.fullmatch(words)) if other is None else other


def _clause(text: str) -> str:
    return _CLAUSE_END.split(text, maxsplit=1)[0].strip()
