from babblekit.runtime.csv_io import format_csv


def test_format_csv_escapes_formulas_but_not_sampa_phones():
    texts = ["=SUM(A1)", "+a", "-a", "@", "@U", "@U:", "@SUM(A1)", "\tx", "a=b"]
    lines = format_csv(["phone", "speaker", "value"], [(text, "@U", -1.5) for text in texts]).splitlines()[1:]
    expected = ["'=SUM(A1)", "'+a", "'-a", "@", "@U", "@U:", "'@SUM(A1)", "'\tx", "a=b"]
    assert lines == [f"{phone},'@U,-1.5" for phone in expected]


def test_format_csv_escapes_headers_and_writes_na():
    assert format_csv(["=x", "@U", "n"], [(float("nan"), None, -3)]).split() == ["'=x,@U,n", "NA,NA,-3"]
