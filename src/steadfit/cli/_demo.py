"""`steadfit demo`."""

from dataclasses import replace

from steadfit._core.outputs import check_outputs
from steadfit._core.progress import progress_bar
from steadfit.cli._options import PRINT_ONLY, OutputFlags
from steadfit.cli._steps import deliver, gathered_warnings

FORMULA = "progression ~ glucose + age + sex + bmi + blood_pressure"
_ABOUT = (
    "The data are scikit-learn's diabetes table: 442 patients, and how far their disease had "
    "progressed after a year. To audit your own, run `steadfit influence DATA FORMULA`."
)
_PLAIN_NAMES = {"target": "progression", "bp": "blood_pressure", "s6": "glucose"}


def demo(*, output: OutputFlags = PRINT_ONLY) -> None:
    """Audit a regression on the diabetes data that come with scikit-learn."""
    check_outputs([output.report], [])

    from sklearn.datasets import load_diabetes

    from steadfit.influence import audit
    from steadfit.report._summary import Paragraph, Section

    patients = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=_PLAIN_NAMES)
    with gathered_warnings() as warnings, progress_bar() as progress:
        result = audit(FORMULA, patients, progress=progress)
    summary = result.summary().with_input({"data": "sklearn.datasets.load_diabetes"}, warnings)
    about = Section("About this demo", [Paragraph(_ABOUT)])
    deliver(replace(summary, sections=[*summary.sections, about]), output)
