import pandas as pd
import pytest

from babblekit.report.pages.compare import list_findings

PRIMARY_KEY = {"measure": "ami", "learner": "kmeans", "test": "same_dimensions"}


def create_tables(ami_by_name, half_width):
    """Return the tables `scores` and `differences` of two representations, in the order of `ami_by_name`."""
    scores = pd.DataFrame({"representation": list(ami_by_name), "value": list(ami_by_name.values()), **PRIMARY_KEY})
    baseline, name = ami_by_name
    difference = ami_by_name[name] - ami_by_name[baseline]
    row = {"representation": name, "against": baseline, "difference": difference, **PRIMARY_KEY}
    return scores, pd.DataFrame([row | {"low": difference - half_width, "high": difference + half_width}])


@pytest.mark.parametrize("motor_first", [False, True])
@pytest.mark.parametrize(
    ("motor_ami", "half_width", "verdict", "interval"),
    [
        (0.4, 0.05, "holds here", "+0.050 to +0.150"),
        (0.2, 0.05, "fails here", "-0.150 to -0.050"),
        (0.4, 0.2, "is not supported here", "-0.100 to +0.300"),
        (0.4, 0, "is not supported here", "no confidence interval"),
    ],
)
def test_list_findings_judges_the_motor_prediction_by_its_interval(
    motor_ami, half_width, verdict, interval, motor_first
):
    ami_by_name = dict(sorted({"ear_phone": 0.3, "motor_bottleneck": motor_ami}.items(), reverse=motor_first))
    _, prediction_finding = list_findings(*create_tables(ami_by_name, half_width))
    assert verdict in prediction_finding
    assert interval in prediction_finding


@pytest.mark.parametrize(("motor_ami", "verdict"), [(0.4, "improves the clusters:"), (0.2, "no detectable")])
def test_list_findings_credits_articulation_only_if_it_beats_its_control(motor_ami, verdict):
    findings = list_findings(*create_tables({"motor_links": motor_ami, "ear_links": 0.3}, half_width=0.05))
    assert verdict in findings[-1]
