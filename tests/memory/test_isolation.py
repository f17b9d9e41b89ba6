"""Random operations over several users never let one's words reach another, or outlive being forgotten."""

import random
import re

import pytest

from tests.memory.support import all_of, files_holding, line, remembering
from wellread import Memory, UsageError, WellreadError

USERS = ("ada", "Ada", "ada' OR '1'='1", "b%")
SAYINGS = ("I live in {}.", "I like {}.", "My manager is {}.", "We saw {} at the fair.", "From now on, mention {}.")


@pytest.mark.parametrize("seed", range(3))
def test_random_operations_keep_users_apart(home, library, memory, seed):
    chance, owners, gone = random.Random(seed), {}, set()
    agent, model = remembering(memory)

    def saying(user):
        word = f"Q{len(owners):03}zx"
        owners[word] = user
        return chance.choice(SAYINGS).format(word)

    def forget(user):
        if own := memory.list(user=user, all=True):
            doomed = chance.choice(own)
            memory.forget(doomed.id)
            if doomed.form in ("fact", "rule") or doomed.role == "user":
                gone.update(re.findall(r"Q\d+zx", doomed.text))

    def forget_all(user):
        memory.forget_user(user)
        gone.update(word for word, owner in owners.items() if owner == user)

    def prompt(user):
        agent.run(chance.choice(["Where do I live?", saying(user)]), user=user, thread="shared")
        return all_of(model.requests[-1])

    operations = [
        lambda user: memory.add_messages(
            [line(saying(user), thread="shared", id=f"id{chance.randrange(9)}")], user=user
        ),
        lambda user: library.ask(saying(user), user=user, thread="same"),
        lambda user: library.ask("What do you know about me?", user=user, thread="same"),
        lambda user: memory.search(" ".join(owners) or "fair", 50, user=user),
        lambda user: (memory.list(user=user, all=True), memory.export(user=user)),
        lambda user: [memory.review.approve(each.id, by="rita") for each in memory.review.waiting(user=user)],
        prompt,
        forget,
    ]
    shown = 0
    for _ in range(90):
        user = chance.choice(USERS)
        words = set(
            re.findall(r"Q\d+zx", str((forget_all if chance.random() < 0.03 else chance.choice(operations))(user)))
        )
        assert {owners[word] for word in words} <= {user} and not words & gone
        shown += len(words)
    assert shown > 30 and gone and [word for word in gone if files_holding(home, word)] == []


def test_a_memory_bound_to_a_user_reaches_no_other(home, memory):
    fact, rule = memory.add("I live in Oslo.", user="bob"), memory.add("Be brief.", "procedural", user="bob")
    with Memory(home, user="ada") as ada:
        assert ada.review.waiting() == []
        for call in (
            lambda: ada.why(fact.id),
            lambda: ada.forget(fact.id),
            lambda: ada.correct(fact.id, "I live in Rome."),
            lambda: ada.review.approve(rule.id, by="ada"),
        ):
            with pytest.raises(WellreadError, match="There is no"):
                call()
        with pytest.raises(UsageError, match="belongs to ada"):
            ada.search("Oslo", user="bob")
