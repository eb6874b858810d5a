"""Why a run gave no answer, and what to do about it. Harnesses pass on their providers' words, so one table serves."""

import re

from xmsg.core.outcomes import Failure, Outcome
from xmsg.harnesses.consult.description import Report

_LOGIN = re.compile(
    r"\b401\b|not logged in|log ?in again|/login|unauthori[sz]ed|authenticat|auth method|credential|api[ _-]?key"
    r"|missing environment variable",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"\b429\b|(rate|usage|spend|session|weekly)[ _-]?limit|quota|too many requests|credit balance", re.IGNORECASE
)
_MODEL = re.compile(
    r"\b404\b|model.{0,100}(not[ _]?found|not exist|not supported|(not |un)available)|not[ _]?found.{0,100}model"
    r"|(unknown|invalid|unsupported)[ _]model",
    re.IGNORECASE,
)
_KEY = re.compile(r"(?=[\w-]*\d)[\w-]{20,}|(?<=://)[^/\s@]+(?=@)")  # the reason is stored, and errors quote keys
_LONGEST_QUOTE = 200


def failure(report: Report, cause: str, seconds: float, login: str) -> Failure | None:
    """`cause` is what made the keeper cut the run short."""
    said = f"{report.http_status} {report.error}"
    words = _KEY.sub("…", " ".join(report.error.split()))[:_LONGEST_QUOTE].rstrip(".")
    if cause == "cancelled":
        return Failure(Outcome.INTERRUPTED, "the request was cancelled", remedy="Send to its address to go on.")
    if cause == "closed":
        return Failure(Outcome.EXITED, "its process was ended", remedy="Send to its address to go on.")
    if _LIMIT.search(said):
        return Failure(Outcome.LIMIT, words, remedy="Consult another harness, or ask again once the limit is over.")
    if _LOGIN.search(said):
        return Failure(Outcome.ERROR, f"it is not logged in: {words}", remedy=f"The person must {login}.")
    if _MODEL.search(said):
        remedy = "Name a model that this account has, or leave `model` out for the usual one."
        return Failure(Outcome.ERROR, f"its model is unknown: {words}", remedy=remedy)
    if cause == "deadline":
        detail = f"it had not answered by its deadline, after {seconds:.0f} s" + (f": {words}" if words else "")
        return Failure(Outcome.ERROR, detail, remedy="Ask for less at once, or raise the setting `consult.deadline`.")
    return Failure(Outcome.ERROR, words) if report.error else None
