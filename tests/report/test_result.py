import subprocess
import sys

from babblekit.report.result import Result
from babblekit.settings import ClassifySettings


def create_result(findings):
    settings = ClassifySettings.from_user_values({"audio": ["clips"]})
    return Result(title="Title", subtitle="Subtitle", settings=settings, findings=findings)


def test_result_shows_its_report_in_a_notebook():
    notebook_html = create_result(["Accuracy was high."])._repr_html_()

    assert "Findings" in notebook_html
    assert "Accuracy was high." in notebook_html


def test_result_html_escapes_inline_code_and_keeps_x_sampa_backticks():
    page = create_result(["Run `a <b>` on t` and d`."]).html()
    assert "<li>Run <code>a &lt;b&gt;</code> on t` and d`.</li>" in page


def test_result_module_imports_neither_jinja2_nor_matplotlib():
    code = "import sys, babblekit.report.result; print(sorted({'jinja2', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
