import pytest

from wellread.assistant.checking.figures import figures_in


def restates(written, source):
    [figure], [original] = figures_in(written), figures_in(source)
    return figure.restates(original)


@pytest.mark.parametrize(
    ("written", "source"),
    [
        ("six", "6.0"),
        ("1 000", "1,000"),
        ("1.2 million", "1,200,000"),
        ("€1,850", "1.850 Euro"),
        ("about 1,200", "1,240"),
        ("6 pm", "six in the evening"),
        ("March 2030", "2030-03-31"),
        ("31 marca 2030", "March 31, 2030"),
        ("六个月", "six months"),
        ("twenty-five percent", "25%"),
    ],
)
def test_two_spellings_of_one_figure(written, source):
    assert restates(written, source)


@pytest.mark.parametrize(
    ("written", "source"),
    [
        ("1,200", "1,240"),
        ("over 1,300", "1,240"),
        ("six weeks", "six months"),
        ("$5", "€5"),
        ("6 am", "6 pm"),
        ("-5", "5"),
        ("31 March 2030", "March 2030"),
        ("3.11.7", "3.11.8"),
    ],
)
def test_different_figures(written, source):
    assert not restates(written, source)
