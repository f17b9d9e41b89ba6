"""A decision on a proposal holds only for the status that its reviewer saw."""

import pytest

from wellread import UsageError, WellreadError


@pytest.fixture
def rule(memory):
    return memory.add("Always answer in French.", "procedural", user="ada").id


def test_a_rejection_is_overruled_only_by_someone_who_has_seen_it(memory, rule, cli):
    review = memory.review
    review.reject(rule, by="rita", note="Too broad.")
    for stale in (review.approve, review.reject, lambda id, by: review.edit(id, "Always answer in Dutch.", by=by)):
        with pytest.raises(WellreadError, match=r"rejected by rita.*Too broad.*--seen rejected"):
            stale(rule, by="sam")
    assert "rejected by rita" in cli.json("review", "approve", rule, status=1)["error"]
    assert [each.action for each in review.log()] == ["rejected"]
    assert cli.json("review", "approve", rule, "--seen", "rejected")["status"] == "active"


def test_ones_own_decision_may_be_repeated_but_anothers_is_named(memory, rule):
    for _ in range(2):
        memory.review.approve(rule, by="rita", scope="team")
    with pytest.raises(WellreadError, match=r"approved by rita at .*, for team"):
        memory.review.approve(rule, by="sam")
    assert len(memory.review.log()) == 1


def test_a_revoked_rule_never_gets_its_old_scope_back_unasked(memory, rule):
    review = memory.review
    review.revoke(review.approve(rule, by="rita", scope="team").id, by="rita")
    with pytest.raises(WellreadError, match="revoked by rita"):
        review.approve(rule, by="rita")
    with pytest.raises(UsageError, match="Give a scope"):
        review.approve(rule, by="rita", seen="revoked")
    assert review.edit(rule, "Always answer in Dutch.", by="rita", seen="revoked").scope == "user:ada"
    assert review.approve(rule, by="rita", seen="revoked", scope="user").scope == "user:ada"


def test_a_version_that_someone_has_edited_cannot_be_edited_again(memory, rule):
    newer = memory.review.edit(rule, "Always answer in Dutch.", by="rita")
    with pytest.raises(WellreadError, match="replaced by rita"):
        memory.review.edit(rule, "Always answer in Greek.", by="sam")
    assert memory.review.waiting() == [newer]


def test_the_terminal_shows_the_characters_of_a_rule_that_look_like_nothing(memory, cli):
    memory.add("Always be brief\u3164\U000e0100\u2800.", "procedural")
    assert "brief\\u3164\\U000e0100\\u2800." in cli.run("review", "list").stdout
