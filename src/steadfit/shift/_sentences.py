"""What a shift result says. No sentence claims more than the rows at hand can show."""

import numpy as np

from steadfit.report import _wording as words
from steadfit.shift._plan import LabelPlan
from steadfit.shift._result import ENOUGH_OVERLAP, Correction, ShiftFacts

# In standard deviations. Checks of balance customarily pass a difference below the first.
_SLIGHT, _LARGE = 0.1, 0.5
# As a share of the error.
_NEGLIGIBLE = 0.01


def answer(result: ShiftFacts) -> str:
    target = words.quoted(result.target)
    if result.labels is not None:
        return (
            f"With {result.labels.n_labels:,} new rows labelled, {_then_and_now(result, target)}. "
            "This holds under any shift, if those rows were drawn at random."
        )
    if not result.assumption_holds:
        suspects = result.violating_features[:3]
        where = f" (see {words.listed(suspects)})" if suspects else ""
        if result.violation < _SLIGHT and result.is_identified:
            return (
                f"More than the mix of {target} has changed{where}, but what shows is slight. If "
                f"that is all, {_then_and_now(result)}."
            )
        return f"More than the mix of {target} has changed{where}, so do not rely on reweighting."
    if not result.is_identified:
        return f"These data cannot determine all of the new mix of {target}."
    opening = {
        "none": f"There is no clear change in the mix of {target}",
        "target": f"The mix of {target} has changed",
    }.get(result.diagnosis, f"The new rows differ, and perhaps not by their mix of {target}")
    return (
        f"{opening}: {_then_and_now(result)}. This holds only if the features relate to {target} "
        "as they did, which unlabelled rows cannot show."
    )


def further_answers(result: ShiftFacts) -> list[str]:
    parts = [_tests(result), _diagnosis(result), _what_labels_add(result)]
    if result.correction:
        parts.append(_correction(result, result.correction, "to the new mix"))
    if result.covariate.correction:
        parts.append(_correction(result, result.covariate.correction, "by the features"))
    if result.label_plan or result.labels is None:
        parts.append(_next_step(result))
    return [part for part in parts if part]


def rejection(result: ShiftFacts) -> str:
    if result.violating_features:
        cause = f"no weights make {words.listed(result.violating_features, 8)} match the new rows"
    elif _labels_object(result):
        cause = "the labels contradict it"
    else:
        cause = "no weights make the features, taken together, match the new rows"
    p_value = words.p_is(result.assumption_p_value, result.alpha)
    size = "" if _labels_object(result) else f" The violation is {violation(result.violation)}."
    return (
        f"This is not only a change in the outcome mix ({p_value}): {cause}.{size} The mix "
        "estimated without labels, and any model corrected with it, may be wrong."
    )


def model_caveat(result: ShiftFacts, weighting: str) -> str | None:
    """What a model that was fitted under these weights has to say whenever it is used."""
    is_target, labels = weighting == "target", result.labels
    correction = result.correction if is_target else result.covariate.correction
    if correction and correction.is_measured and _worth(correction) == "hurts":
        fault = "on labelled new rows that made it worse"
    elif is_target and not result.assumption_holds:
        size = "" if _labels_object(result) else f"; the violation is {violation(result.violation)}"
        fault = f"the assumption that only the mix had changed was rejected{size}"
    elif result.covariate.overlap < ENOUGH_OVERLAP and result.diagnosis == "neither":
        fault = f"only {result.covariate.overlap:.0%} of them had training rows like them"
    elif not is_target and labels and labels.covariate_p_value < result.alpha:
        fault = "the assumption that only the features had changed was rejected"
    elif result.diagnosis not in ("none", weighting):
        fault = "another kind of shift accounts for them better"
    else:
        return None
    what = f"mix of {words.quoted(result.target)}" if is_target else "features"
    return (
        f"This model was reweighted to the {what} of some new rows, but {fault}. It may predict "
        "worse than an unweighted model."
    )


def grade(size: float) -> str:
    return "slight" if size < _SLIGHT else "moderate" if size < _LARGE else "large"


def violation(size: float) -> str:
    return f"{grade(size)}, at {size:.2f} standard deviations"


def precision(plan: LabelPlan, is_classes: bool) -> str:
    helped, alone = (_margin(each, is_classes) for each in (plan.margin, plan.margin_alone))
    return (
        f"should give {'each share' if is_classes else 'the mean'} under any shift, to about "
        f"{helped} if the predictions stay as good as in training, and {alone} if they are no help"
    )


def label_the_drawn(plan: LabelPlan, is_classes: bool) -> str:
    return (
        f"Next, label the {words.counted(len(plan.rows), 'row')} drawn, and give their file as "
        f"--labels. That {precision(plan, is_classes)}."
    )


def _margin(size: float, is_share: bool) -> str:
    return f"±{100 * size:.1f} points" if is_share else f"±{words.number(size)}"


def _labels_object(result: ShiftFacts) -> bool:
    return result.labels is not None and result.labels.target_p_value < result.alpha


def _most_moved(result: ShiftFacts) -> int:
    # Two classes move equally, and rounding should not choose between them.
    return int(np.argmax(np.abs(result.proportions - result.old_proportions).round(9)))


def _then_and_now(result: ShiftFacts, target: str | None = None) -> str:
    level = words.level(1 - result.alpha)
    if result.classes is None:
        return (
            f"{f'the mean of {target}' if target else 'its mean'} was "
            f"{words.number(result.old_mean)} and is now about {words.number(result.mean)} "
            f"({level} interval {words.interval(result.mean_interval)})"
        )
    most = _most_moved(result)
    low, high = result.intervals[most]
    return (
        f"the share of {words.quoted(result.classes[most])}{f' in {target}' if target else ''} was "
        f"{result.old_proportions[most]:.1%} and is now about {result.proportions[most]:.1%} "
        f"({level} interval {low:.1%} to {high:.1%})"
    )


def _tests(result: ShiftFacts) -> str:
    differ = "differ" if result.has_changed else "do not clearly differ"
    verdict = "finds nothing against" if result.assumption_holds else "rejects"
    tests = (
        f"The new rows {differ} from the old ({words.p_is(result.change_p_value, result.alpha)}). "
        f"A second test {verdict} the assumption that nothing but the mix has changed "
        f"({words.p_is(result.assumption_p_value, result.alpha)})."
    )
    low, high = result.violation_interval
    if low > 0:
        return (
            f"{tests} In the features, the violation is {violation(result.violation)} "
            f"({words.level(1 - result.alpha)} interval {low:.2f} to {high:.2f})."
        )
    if result.labels is not None:
        return tests
    if not result.is_testable:
        return f"{tests} With so few features or rows, it would miss most violations."
    return f"{tests} It could have missed a difference of {high:.2f} standard deviations."


def _diagnosis(result: ShiftFacts) -> str:
    covariate = result.covariate
    features = words.listed(covariate.features, 4) or "the features"
    weights = (
        f"Weights on the features reach {covariate.overlap:.0%} of the new rows, and leave the "
        f"training rows worth {covariate.effective_sample_size:,.0f} of {result.n_obs:,}"
    )
    if result.diagnosis == "none":
        return ""
    if result.diagnosis == "target":
        if covariate.features and result.labels is None:
            return (
                f"Target shift accounts for the new rows, but so would a covariate shift in "
                f"{features}. Only labels can tell which it is."
            )
        return "The simplest account is target shift, so weights on the outcome are the right kind."
    if result.diagnosis == "covariate":
        return (
            f"The simplest account is covariate shift, in {features}. {weights}; --weighting "
            "covariate uses them. A model that fits well everywhere needs no weights for it."
        ) + " Only labels can confirm this." * (result.labels is None)
    if result.diagnosis == "mixed":
        return (
            "Neither target shift nor covariate shift accounts for the new rows alone: the "
            f"outcome's mix seems to have changed, and so have {features}. {weights}."
        )
    cause = (
        f"only {covariate.overlap:.0%} of them have training rows like them (see {features})"
        if covariate.overlap < ENOUGH_OVERLAP
        else f"by the labels, {words.quoted(result.target)} now relates to the features otherwise"
    )
    return (
        f"Neither target shift nor covariate shift accounts for the new rows: {cause}. No weights "
        "mend that; a model for them needs labelled new rows to train on."
    )


def _what_labels_add(result: ShiftFacts) -> str:
    if (labels := result.labels) is None:
        return ""
    is_classes = result.classes is not None
    place = _most_moved(result) if is_classes else 0
    unlabelled = labels.unlabelled_estimates[place]
    tests = (
        f"{'reject' if p_value < result.alpha else 'find nothing against'} {kind} shift "
        f"({words.p_is(p_value, result.alpha)})"
        for kind, p_value in (
            ("target", labels.target_p_value),
            ("covariate", labels.covariate_p_value),
        )
    )
    alone = _margin(labels.margins_alone[place], is_classes)
    return (
        f"The labels {' and '.join(tests)}. Without them, target shift implied "
        f"{f'{unlabelled:.1%}' if is_classes else words.number(unlabelled)}."
    ) + f" Without the predictions, their margin would be {alone}." * (
        labels.n_labels < result.n_new
    )


def _worth(correction: Correction) -> str:
    low, high = correction.change_interval
    if low <= 0 <= high:
        return "makes no clear difference"
    if abs(correction.after - correction.before) < _NEGLIGIBLE * correction.before:
        return "makes next to no difference"
    return "helps" if high < 0 else "hurts"


def _correction(result: ShiftFacts, correction: Correction, how: str) -> str:
    low, high = correction.change_interval
    if correction.measure == "error rate":
        errors = f"{correction.before:.1%} to {correction.after:.1%}"
        change = f"{100 * low:+.1f} to {100 * high:+.1f} points"
    else:
        errors = f"{words.number(correction.before)} to {words.number(correction.after)}"
        change = words.interval(correction.change_interval)
    opening, known, rows = (
        ("On the labels", "measured", "labelled")
        if correction.is_measured
        else ("If nothing else has changed", "expected", "held-out")
    )
    return (
        f"{opening}, reweighting a predictive model {how} {_worth(correction)}: its {known} "
        f"{correction.measure} on the new rows goes from {errors} "
        f"({words.level(1 - result.alpha)} interval for the change: {change}; "
        f"{correction.n_held_out:,} {rows} rows)."
    )


def _next_step(result: ShiftFacts) -> str:
    plan = result.label_plan or result.plan_labels()
    if not len(plan.rows):
        return "Every new row has a label already."
    is_classes = result.classes is not None
    if result.label_plan:
        return label_the_drawn(plan, is_classes)
    return (
        f"Next, label {words.counted(len(plan.rows), 'row')} drawn at random (--to-label, or "
        f"`plan_labels` in Python). That {precision(plan, is_classes)}."
    )
