"""Signs that more calls to a judge would be wasted. Each check returns the reason to stop, if it has one."""

from collections import Counter, deque
from collections.abc import Collection
from math import sqrt

from judge_engine.engine.calls import Estimate
from judge_engine.providers.records import ProviderError

_WINDOW = 200
FEWEST_REPLIES = 32
_SMALL_STUDY = 100
_POLICY_BLOCKS = 5
_OUTAGE_CALLS = 20

_REMEDIES = {
    "cut_off": "Set a higher `max_output_tokens`, or lower `reasoning_effort`.",
    "unreadable": "Choose a `model` that follows the answer format, or check the prompt's closing lines.",
    "refused": "Choose another `model`, or change the prompt.",
    "truncated_input": "Set `context_tokens` to the server's real context, or enlarge that context.",
    "overflow": "Set `context_tokens` to the model's real context.",
}


def remedy(failure: str) -> str:
    return _REMEDIES.get(failure, "Check `model` and the judge's other settings.")


class Health:
    def __init__(self, accepted_models: Collection[str]) -> None:
        self._accepted = accepted_models
        self._planned = 0
        self.model = ""
        """The first model seen to answer, in the cache or live."""
        self.has_verdict = False
        self._recent: deque[str | None] = deque(maxlen=_WINDOW)
        self._lost_in_a_row = 0

    def expect(self, estimate: Estimate) -> None:
        """Take in what is stored, some of which may come long after the first calls that are sent."""
        self._planned += estimate.calls
        self.model = self.model or estimate.model
        self.has_verdict |= estimate.has_verdict

    @property
    def expected(self) -> str:
        return " or ".join(self._accepted) or self.model

    def changed(self, model: str) -> bool:
        self.model = self.model or model
        return bool(model) and model not in (self._accepted or (self.model,))

    def model_changed(self, model: str) -> str:
        if self._accepted:
            return f"{model} answered, which `accepted_models` does not list. Add it, or change `model`."
        return (
            f"The answering model changed from {self.model} to {model}, and two are not one judge. "
            "Fix the version in `model`, or remove one's replies with `judge-engine cache prune --model`. "
            f'To count both, give the judge accepted_models = ["{self.model}", "{model}"].'
        )

    def after_reply(self, model: str, failure: str | None, detail: str) -> str | None:
        self._lost_in_a_row = 0
        if self.changed(model):
            return self.model_changed(model)
        self._recent.append(failure)
        return self._mostly_unusable(detail) if failure else None

    def after_error(self, error: ProviderError) -> str | None:
        """For an error that ended a call."""
        if error.action != "fail_item":
            self._lost_in_a_row += 1
            if self._lost_in_a_row < _OUTAGE_CALLS:
                return None
            return (
                f"{_OUTAGE_CALLS} calls in a row failed every attempt: {error} "
                "Run again when the provider is back, or raise `max_attempts`."
            )
        if error.kind == "policy":
            self._recent.append(error.kind)
            if self._recent.count(error.kind) >= _POLICY_BLOCKS:
                return (
                    f"The provider blocked {_POLICY_BLOCKS} requests, and more may risk the account: {error}"
                )
        # A resumed run sends little but the calls that failed before, which says nothing of the judge.
        elif not self.has_verdict:
            self._recent.append(error.kind)
            return self._mostly_unusable(str(error))
        return None

    def _mostly_unusable(self, detail: str) -> str | None:
        """Stop when the unusable share is two standard errors above a half."""
        seen = len(self._recent)
        unusable = seen - self._recent.count(None)
        if self._planned <= _SMALL_STUDY or seen < FEWEST_REPLIES or unusable <= seen / 2 + sqrt(seen):
            return None
        kind = Counter(filter(None, self._recent)).most_common(1)[0][0]
        found = f"{unusable} of the last {seen} answers were unusable, mostly {kind}."
        return f"{found} {remedy(kind)} {detail}".strip()
