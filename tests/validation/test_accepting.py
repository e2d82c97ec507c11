import shlex

from churn.validation.checks import Check, Waiver, describe_failures


def test_a_refusal_gives_the_options_that_accept_every_failed_check_as_a_shell_reads_them():
    names = ["changed:fee in $US", "blank:it's `plan`"]
    checks = [Check(name, "A column", "failed", "few", "many") for name in names]
    _, fix = describe_failures(checks, "tonight.csv", Waiver())
    options = fix.removeprefix("If the data is right, run again with ").removesuffix(".")
    assert shlex.split(options) == ["--accept", names[0], "--accept", names[1], "--because", "why"]
    assert "'changed:fee in $US'" in options
