"""A LangGraph agent whose tool call waits for a review, across restarts, and is made at most once.

    python agent.py ticket-1 250     asks for a refund of 250, which is held
    vfr review ledger ticket-1.call-1 --gate GATE-01 --approve --by reviewer-7 --rationale "Checked."
    python agent.py ticket-1         carries on from the checkpoint

The model is scripted, and the refund is a line in refunds.txt.
"""

import sys
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt

import vfr

POLICY = vfr.load_policy(Path(__file__).with_name("policy.yaml"))
LEDGER = "ledger"


@tool
def refund(amount: int) -> str:
    """Pay an amount back to the customer."""
    with Path("refunds.txt").open("a") as file:
        print(amount, file=file)
    return f"Refunded {amount}."


class ScriptedModel(BaseChatModel):
    """Asks for the refund that the user names, and then repeats what came of it."""

    _llm_type: str = "scripted"

    def _generate(self, messages, *args, **kwargs):
        last = messages[-1]
        if isinstance(last, ToolMessage):
            reply = AIMessage(last.content)
        else:
            call = {"name": "refund", "args": {"amount": int(last.content)}, "id": f"call-{len(messages)}"}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def call_if_released(run_id, call):
    """Execute `call` if the ledger releases it to this process, and return a message for the model."""
    ledger = vfr.Ledger(LEDGER)
    candidate = {"tool": call["name"], "args": call["args"]}
    # LangGraph runs a node again from its start on each resume. Under the same id, that records nothing new.
    vfr.record({"id": run_id, "output": {"json": candidate}}, policy=POLICY, ledger=LEDGER)

    # Resuming approves nothing: only a review in the ledger does.
    while (status := ledger.release(run_id, output=candidate, policy=POLICY)).stage == "waiting":
        interrupt(f"{run_id} waits for a review.")
    if status:
        result = refund.invoke(call["args"])
        ledger.close(run_id, "executed", output=candidate)
        return result
    if status.stage == "executed":
        return "The call was made already."
    if status.stage == "released":
        return "The call may have been made, and is not made again. Someone must check, and close the run."
    if status.stage != "withheld":
        ledger.close(run_id, "noOp", reason="The call was not cleared.")
    return "The call was refused."


def call_model(state):
    return {"messages": [ScriptedModel().invoke(state["messages"])]}


def call_tools(state, config):
    thread, calls = config["configurable"]["thread_id"], state["messages"][-1].tool_calls
    results = {call["id"]: call_if_released(f"{thread}.{call['id']}", call) for call in calls}
    return {"messages": [ToolMessage(text, tool_call_id=id) for id, text in results.items()]}


def main(thread, amount=None):
    graph = StateGraph(MessagesState).add_node("model", call_model).add_node("tools", call_tools)
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    config = {"configurable": {"thread_id": thread}}
    with SqliteSaver.from_conn_string("checkpoints.sqlite") as checkpointer:
        agent = graph.compile(checkpointer)
        if amount:
            graph_input = {"messages": [("user", amount)]}
        else:
            graph_input = Command(resume=True) if agent.get_state(config).interrupts else None
        # The model's call must be saved before it is recorded, or a crash would leave a run that no one owns.
        state = agent.invoke(graph_input, config, durability="sync")
    interrupts = state.get("__interrupt__")
    print(interrupts[0].value if interrupts else state["messages"][-1].content)


if __name__ == "__main__":
    main(*sys.argv[1:])
