"""Money: reserve a call's worst case before it is sent, and settle when its cost is known.

A server that bills more than the worst case, as by ignoring the output cap, can pass the budget by what is
in flight. `Ceiling` reserves more from then on.
"""

import secrets
from dataclasses import dataclass
from math import fsum, inf

from judge_engine.engine.calls import Estimate, Tally
from judge_engine.engine.health import FEWEST_REPLIES
from judge_engine.engine.ledger import Ledger

_ESTIMATED = "-estimated"
"""Ends the name of an account's twin, which holds what is reserved or guessed, and not known to be billed."""


class Budget:
    """One engine's account. The ledger is kept a little ahead of it, so that most calls need no write."""

    def __init__(self, ledger: Ledger, limit_usd: float | None, tally: Tally) -> None:
        self.ledger = ledger
        self.limit_usd = limit_usd
        self._tally = tally
        self._account = f"run-{secrets.token_hex(8)}"
        self._spent = self._estimated = self._reserved = self._posted = 0.0
        self._elsewhere = self._elsewhere_estimated = 0.0
        """What this engine's batches or workers have cost, which other accounts hold."""
        self._holds = 0
        self._read_others()
        self._opening = self._others, self._others_estimated
        self._show()

    @property
    def used_usd(self) -> float:
        return self._others + self._spent

    @property
    def left_usd(self) -> float:
        return inf if self.limit_usd is None else self.limit_usd - self.used_usd

    @property
    def awaits_replies(self) -> bool:
        return self._holds > 0

    def reserve(self, usd: float, *, batch: bool = False) -> bool:
        """Set `usd` aside, durably, if the budget allows it now."""
        if not usd:
            return True
        reserved = self._reserved + usd
        # A crash forfeits what live calls have reserved, so they never stake more than half of what is left.
        if self._holds and not batch and reserved > self.left_usd / 2:
            return False
        if self._spent + reserved > self._posted:
            ahead = min(max(usd, reserved / 4), max(0.0, self.left_usd - reserved) / 8)
            needed = self._spent + reserved
            if not (self._post(needed + ahead, self.limit_usd) or self._post(needed, self.limit_usd)):
                return False
        self._reserved = reserved
        self._holds += 1
        return True

    def settle(self, reserved_usd: float, cost_usd: float, *, estimated: bool = False) -> None:
        if reserved_usd:
            self._holds -= 1
            self._reserved = self._reserved - reserved_usd if self._holds else 0.0
        self._spent += cost_usd
        self._estimated += cost_usd * estimated
        self._show()

    def open_batch(self, tag: str, reserved_usd: float) -> None:
        """Move reservations to an account that outlives this process. The caller then settles them at 0."""
        balance = self._spent + max(0.0, self._reserved - reserved_usd)
        self.ledger.post(_twins(tag, reserved_usd, 0.0) | self._own(balance))
        self._posted = balance
        self._read_others()

    def close_batch(self, tag: str, cost_usd: float, estimated_usd: float = 0.0) -> None:
        self.ledger.post(_twins(tag, cost_usd, cost_usd - estimated_usd))
        self._read_others()
        self._elsewhere += cost_usd
        self._elsewhere_estimated += estimated_usd
        self._show()

    def count_workers(self, *, ended: bool) -> None:
        """Take what the ledger has gained as this engine's cost. Reservations count once the work ends."""
        self._read_others()
        gained, estimated = self._others - self._opening[0], self._others_estimated - self._opening[1]
        self._elsewhere_estimated = max(0.0, estimated * ended)
        self._elsewhere = max(0.0, gained - estimated) + self._elsewhere_estimated
        self._show()

    def reconcile(self) -> bool:
        """Bring the ledger to the exact figure. Returns whether replies to come may still free money."""
        busy = self._holds > 0
        rivals = self.ledger.rivals(self._account, busy=busy)
        if self._posted or self._spent:
            self._post(self._spent + self._reserved, None)
        self._others = self.ledger.total() - self._posted
        self._show()
        return busy or rivals

    def _own(self, balance: float) -> dict[str, float]:
        return _twins(self._account, balance, self._spent - self._estimated)

    def _post(self, balance: float, limit_usd: float | None) -> bool:
        total = self.ledger.post(self._own(balance), limit_usd)
        if total is not None:
            self._posted, self._others = balance, total - balance
        return total is not None

    def _read_others(self) -> None:
        others = {name: usd for name, usd in self.ledger.balances().items() if self._account not in name}
        self._others = fsum(others.values())
        self._others_estimated = fsum(usd for name, usd in others.items() if name.endswith(_ESTIMATED))

    def _show(self) -> None:
        tally = self._tally
        if tally.cost_usd is not None:
            tally.cost_usd, tally.total_cost_usd = self._spent + self._elsewhere, self.used_usd
            tally.estimated_usd = self._estimated + self._elsewhere_estimated
            tally.total_estimated_usd = self._estimated + self._others_estimated


def _twins(account: str, balance_usd: float, known_usd: float) -> dict[str, float]:
    return {account: known_usd, account + _ESTIMATED: balance_usd - known_usd}


@dataclass(slots=True)
class Forecast:
    """How far one judge has come through its estimate, in calls and in dollars."""

    estimate: Estimate
    sent: int = 0
    settled: int = 0
    settled_size: int = 0
    spent_usd: float = 0.0
    lost_usd: float = 0.0

    def lose(self) -> None:
        """Count an attempt that may have been billed as a usual call. Its worst case would be no guide."""
        self.lost_usd += (self.estimate.cost_usd or 0.0) / max(1, self.estimate.calls)

    @property
    def fraction(self) -> float:
        """The share of all the judge's work that is sent or was already paid for."""
        return 1 - (self.estimate.calls - self.sent) / max(1, self.estimate.total)

    @property
    def projected_usd(self) -> float:
        """The final cost, extrapolated once enough calls have settled.

        Progress is the larger of the shares of calls and of text, so a few long calls at the start
        do not pass for a dear judge. Losses come in bursts, so they are not extrapolated.
        """
        estimate = self.estimate
        if self.settled < FEWEST_REPLIES:  # Nor sooner than a useless judge would be named as such.
            return max(self.spent_usd + self.lost_usd, estimate.cost_usd or 0.0)
        share = max(self.settled / max(1, estimate.calls), self.settled_size / (estimate.size or inf))
        return self.spent_usd / min(1.0, share) + self.lost_usd
