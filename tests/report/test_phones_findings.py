import re

import pandas as pd

from babblekit.report.pages.phones.findings import list_findings
from babblekit.settings import PhonesSettings

LEARNERS = ("mbl", "wh", "wh_tuned")


def test_list_findings_compares_learners_only_on_response_and_confusion_distances(tmp_path):
    correlations = {"clustered": (0.91, 0.92, 0.93), "responses": (0.41, 0.42, 0.43), "confusions": (0.21, 0.22, 0.23)}
    mantel_rows = [
        {"train_speaker": "anna", "learner": learner, "distances": distances, "phones": 8, "r": correlation, "p": 0.01}
        for distances, learner_correlations in correlations.items()
        for learner, correlation in zip(LEARNERS, learner_correlations, strict=True)
    ]
    edge_rows = [
        {"train_speaker": "anna", "learner": learner, "edge": edge_id, "recordings": 1.0}
        for learner in LEARNERS
        for edge_id in (1, 2)
    ]
    tables = {"mantel": pd.DataFrame(mantel_rows), "clusters": pd.DataFrame(edge_rows)}

    findings = " ".join(list_findings(PhonesSettings.from_user_values({"corpus": tmp_path}), tables))

    assert re.findall(r"r = (\S+)", findings) == ["0.41", "0.42", "0.43", "0.21", "0.22", "0.23"]
    assert re.search(r"mean responses .* r = 0\.41 .* confusion matrix .* r = 0\.21 ", findings)
