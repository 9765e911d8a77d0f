"""A run that fell back on the built-in models leaves alone what the pretrained ones made."""

from contextlib import suppress

from gpuspk.batch.plan import Job, Run, plan
from gpuspk.batch.records import ALWAYS, Record
from gpuspk.errors import UserError
from gpuspk.io.inputs import Input
from gpuspk.io.results import read_timeline
from gpuspk.models.pretrained import any_pretrained

REMEDY = "Get the models with `gpuspk models` and run again, or give models=builtin to replace such results."


def is_protected(run: Run, item: Input, old: Record) -> bool:
    """Whether identifying `item` would put a fallback's result in place of a better one."""
    if not run.fell_back:
        return False
    if any_pretrained(old.models) and any(run.output(item, ending).exists() for ending in ALWAYS):
        return True
    with suppress(UserError):  # a result may have no record: a kill, a call from Python, a copy without `.gpuspk/`
        return any_pretrained(read_timeline(run.output(item, ".json"), positions=False).models)
    return False


def plan_with_fallback(run: Run, item: Input, old: Record) -> Job | str | None:
    """`plan`, or why a protected result is stale. It is current, or can be rewritten, as if its models were here."""
    as_made = run.fell_back and any_pretrained(old.models) and is_protected(run, item, old)
    job = plan(run, item, old, old.models if as_made else run.models)
    if not (job and job.identify and is_protected(run, item, old)):
        return job
    if old.basis and old.basis["input"] != job.basis["input"]:  # these results would pass for those of other audio
        raise refusal(run, item, job.reason)
    return job.reason if old.basis or old.outputs else "nothing records what it rests on"


def refusal(run: Run, item: Input, reason: str) -> UserError:
    """The failure of an input whose protected results are of no use as they stand."""
    return UserError(
        f"{item.path} is due ({reason}), but the pretrained models made {run.output(item, '.*')} and cannot be had "
        f"now, so those files are left as they are. {REMEDY}"
    )
