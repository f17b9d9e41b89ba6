import json

CASE = {
    "messages": [{"role": "user", "content": "What is the rent?"}],
    "passages": ["Pets are not allowed.", "The rent is 1,850 euros a month."],
    "answer": "Happy to help! The monthly rent is 1,850 euros. The deposit is 4,000 euros.\n",
}


def test_each_line_gets_a_reply_and_a_bad_one_stops_nothing(cli):
    bad = ["{", "[]", *(json.dumps(CASE | each) for each in ({"messages": []}, {"messages": [1]}, {"passages": [2]}))]
    done = cli.run("verify", "-", "--json", input="\n".join([*bad, json.dumps(CASE)]))
    *errors, reply = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert [(bool(each["error"]), each["sentences"]) for each in errors] == [(True, [])] * len(bad)
    assert [(each["text"], each["verdict"], each["passages"]) for each in reply["sentences"]] == [
        ("Happy to help!", "no_claim", []),
        ("The monthly rent is 1,850 euros.", "supported", [2]),
        ("The deposit is 4,000 euros.", "unsupported", []),
    ]
