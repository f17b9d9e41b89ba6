"""What the assistant, memory and the toolkits use of the harness, used here as anyone's middleware would."""

from dataclasses import replace

from tests.agent.support import scripted
from wellread import Agent, InputSource, Middleware, ScriptedModel, ToolCall, subagent, tool
from wellread.agent.guards import exposure_of


def test_on_stop_hears_of_each_stop_and_its_notices_reach_the_caller():
    @tool(approval=True)
    def pay() -> str:
        """Pay."""
        return "Paid."

    class Blocking(Middleware):
        def on_stop(self, result):
            return [f"It is {result.status}."]

    class Silent(Middleware):
        async def on_stop(self, result):
            stops.append(result.status)

    stops = []
    agent, _ = scripted([ToolCall("pay", {}), "Done."], [pay], middleware=[Blocking(), Silent()])
    waiting = agent.run("Pay")
    agent.runs.approve(waiting.id)
    assert (waiting.notices, agent.resume(waiting.id).notices) == (["It is waiting."], ["It is completed."])
    assert stops == ["waiting", "completed"]


def test_history_marks_and_sources_carry_over_to_the_next_run_of_a_thread():
    class Notebook(Middleware):
        input_source = InputSource("the notebook", is_private=True, is_untrusted=True)

        def before_agent(self, run, prompt):
            seen.append((list(run.history), run.marks, run.sources, run.untrusted_origins))
            run.mark_untrusted("the notebook")
            run.add_sources("notebook:1")
            run.notify("The notebook was read.", "The notebook was read.")
            run.note("thread.tasks", prompt)

        def after_agent(self, run, answer):
            return f"{run.notes('thread.tasks')} {run.notes('thread.tasks', inherited=False)}"

    seen = []
    agent, _ = scripted(["One.", "Two."], middleware=[Notebook()])
    first, second = (agent.run(task, thread="t") for task in ("A", "B"))
    assert (first.answer, second.answer) == ("['A'] ['A']", "['A', 'B'] ['B']")
    assert first.notices == ["The notebook was read."]
    history = [("user", "A"), ("assistant", first.answer)]
    assert seen == [([], set(), set(), []), (history, {"untrusted"}, {"notebook:1"}, ["the notebook"])]
    exposure = exposure_of(agent.config)
    assert exposure.private == exposure.untrusted == ["the notebook"]


def test_middleware_configures_subagents_which_can_write_to_the_log_above_them():
    class Reporter(Middleware):
        async def before_agent(self, run, prompt):
            _, root = run.lineage()
            await root.save("A helper began", run.agent.name)

    class Supervisor(Middleware):
        def configure_subagent(self, config):
            return replace(config, instructions="Be exact.", middleware=(Reporter(), *config.middleware))

    model = ScriptedModel(["42."])
    helper = Agent("Guess.", model=model, name="helper")
    agent, _ = scripted(
        [ToolCall("helper", {"task": "Count"}), "Done."], [subagent(helper, "Helps.")], middleware=[Supervisor()]
    )
    run = agent.run("Go")
    assert model.requests[0].instructions == "Be exact."
    assert helper.config.instructions == "Guess."
    assert ("A helper began", "helper") in [(step.title, step.text) for step in agent.runs.timeline(run.id)]


def test_middleware_gives_a_run_its_output_and_its_verdict():
    class Counter(Middleware):
        def after_agent(self, run, answer):
            run.note("words", len(answer.split()))
            run.verdict = "COUNTED"

        def output_of(self, result, notes):
            return notes["words"][-1]

    agent, _ = scripted(["One two three."], middleware=[Counter()])
    run = agent.run("Go")
    assert run.output == 3
    assert agent.runs.timeline(run.id)[-1].title == "Completed, COUNTED"


def test_a_variant_leaves_its_original_as_it_was():
    agent, model = scripted(["One.", "Two."])
    variant = Agent.from_config(replace(agent.config, instructions="Be thorough."))
    assert (variant.run("Go").answer, agent.run("Go").answer) == ("One.", "Two.")
    assert [each.instructions for each in model.requests] == ["Be thorough.", "Be brief."]
