"""Credentials of well-known formats, and any that is labelled as one."""

import re
from collections.abc import Callable, Iterator
from functools import partial

Hidden = tuple[int, int, bytes]
"""The start and end of a stretch of UTF-8 to hide, and what stands in for it."""
Rule = Callable[[bytes, int], Iterator[Hidden]]
"""What to hide, given a text and the position of the rule's cue."""

CREDENTIAL = b"[credential]"
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[23][0-9A-F]))"
"""Also after an escape, as in JSON arguments and URLs."""

_BREAK = r"(?:\s|\\{1,4}[nr])*+"
_PEM_LINE = rf"(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.-]*|[\w+/=]{{16,}}|[\w+/=]++(?={_BREAK}[-=])"

# Sixteen letters and digits in a row, or a UUID: too random for a variable's name.
_RANDOM = r"(?=[\w./+~-]{0,40}?(?:(?=[A-Za-z]{0,15}\d)[A-Za-z\d]{16}|[\da-f]{8}-[\da-f]{4}-))[\w./+~-]+=*"
_ASSIGNED = r"[\\\"'\] ]{0,4}[:=][\\\"' ]{0,4}"

# By the lower-case cues at which they are tried. Each is a secret from its first character to its last.
_TOKENS = {
    "sk-": r"sk-(?:(?:ant|proj|svcacct|admin|or|live|test)-[\w-]{12}|[\w-]{0,24}?[A-Za-z0-9]{20})[\w-]*",
    "sk_ rk_": r"[sr]k_(?:live|test)_\w{16,}",
    "akia asia": r"A[KS]IA[A-Z0-9]{16}\b",
    "aiza": r"AIza[\w-]{30,}",
    "ya29.": r"ya29\.[\w.-]{20,}",
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat": r"(?:gh[pousr]|github_pat)_\w{20,}",
    "glpat-": r"glpat-[\w-]{20,}",
    "hf_ gsk_ npm_ xai-": r"(?:hf_|gsk_|npm_|xai-)[A-Za-z0-9]{30,}",
    "pypi-": r"pypi-AgE[\w-]{30,}",
    "xox xapp-": r"(?:xox[abeprs]|xapp)-[\w-]{10,}",
    "eyj": r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
    "-----begin": rf"-----BEGIN[A-Z ]{{0,20}} PRIVATE KEY(?: BLOCK)?-----(?:{_BREAK}(?:{_PEM_LINE}))*+"
    rf"(?:{_BREAK}-----END[A-Z ]{{0,40}}-----)?",
}
# These are known only by what surrounds them.
_IN_CONTEXT = {
    "://": r"://[^\s:/@\"']{0,64}:([^\s/@\"']{1,128})@",
    "bearer": r"(?i:bearer) (?=[\w.~+/-]{0,40}\d)([\w.~+/-]{20,}=*)",
    "secret_access secretaccess": r"(?i:secret_?access_?key)[\\\"' :=]{1,8}([\w/+]{40,})",
    "api_key api-key apikey secret _token": rf"(?i:api.?key|secret(?:_?key)?|_token){_ASSIGNED}({_RANDOM})",
    "key=": rf"(?<=[A-Z]_)(?<!PUBLIC_)KEY=[\\\"']{{0,2}}({_RANDOM})",
    "authorization": rf"(?i:authorization{_ASSIGNED}(?:basic|token)) (?![a-z]++\b)([\w+/-]{{12,}}=*)",
    "password=": r"PASSWORD=\\?[\"']?+(?![$<{`(]|os\.)([^\s\"'\\]{4,128})",
    "accountkey=": r"AccountKey=([\w/+]{40,}=*)",
    "hooks.slack": r"hooks\.slack\.com/services/([\w/]{20,})",
}


def _credential(pattern: re.Pattern[bytes], text: bytes, at: int) -> Iterator[Hidden]:
    if found := pattern.match(text, at):
        yield *found.span(1), CREDENTIAL


CREDENTIAL_RULES: dict[str, Rule] = {
    cue: partial(_credential, re.compile(pattern.encode()))
    for cues, pattern in (
        {cues: f"{WORD_START}({token})" for cues, token in _TOKENS.items()} | _IN_CONTEXT
    ).items()
    for cue in cues.split()
}
