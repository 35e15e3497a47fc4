import os
import warnings
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("STEADFIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set STEADFIT_DATA to the folder of public data sets")
    return Path(folder)


@pytest.fixture
def failed_checks(monkeypatch):
    """The names of scikit-learn's estimator checks that an estimator does not pass."""
    from sklearn.utils.estimator_checks import check_estimator

    monkeypatch.setenv("SCIPY_ARRAY_API", "1")

    def run(estimator):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = check_estimator(estimator, on_fail=None)
        return {
            each["check_name"]: each["exception"] for each in results if each["status"] != "passed"
        }

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped in CI: {report.longrepr}"
    return report
