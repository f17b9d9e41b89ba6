"""An agent that orders food. Browsing is free; placing the order waits for a person.

With a model:

    wellread run "Order two tomato soups" --agent examples/order_food.py --model ollama:llama3.2
    wellread runs approve RUN --model ollama:llama3.2

With none, `python examples/order_food.py` plays the same steps with a scripted model.
"""

import json
import tempfile
from typing import Annotated

from pydantic import Field

from wellread import Agent, RunContext, ScriptedModel, ToolCall, tool

MENUS = {
    "Green Bowl": {"tomato soup": 6.50, "lentil salad": 8.00},
    "Casa Nona": {"margherita": 9.00, "mushroom risotto": 12.50},
}


@tool(effects="none")
def list_restaurants() -> list[str]:
    """List the restaurants that deliver."""
    return list(MENUS)


@tool(effects="none")
def get_menu(restaurant: str) -> dict[str, float]:
    """List a restaurant's dishes and their prices."""
    if restaurant not in MENUS:
        raise LookupError(f"there is no {restaurant}; the restaurants are {', '.join(MENUS)}")
    return MENUS[restaurant]


# The cart is a note of the run. Notes are saved with the call's result, so a crash cannot add a dish twice.
@tool(effects="none", parallel=False)
def add_to_cart(run: RunContext, restaurant: str, dish: str, quantity: Annotated[int, Field(ge=1, le=20)] = 1) -> str:
    """Put a dish in the cart."""
    menu = get_menu(restaurant)
    if dish not in menu:
        raise LookupError(f"{restaurant} has no {dish}; it has {', '.join(menu)}")
    run.note("cart", {"restaurant": restaurant, "dish": dish, "quantity": quantity, "price": menu[dish]})
    return f"The cart holds {json.dumps(run.notes('cart'))}. Its total is {total_of(run):.2f}."


# The total is an argument so that the person who approves sees it.
@tool(approval=True, parallel=False)
def place_order(run: RunContext, total: float) -> str:
    """Order what is in the cart, and pay its total."""
    if not run.notes("cart"):
        raise ValueError("the cart is empty")
    if abs(total - total_of(run)) > 0.005:
        raise ValueError(f"the cart's total is {total_of(run):.2f}")
    # A real shop would get run.idempotency_key with the request.
    return f"Order {run.idempotency_key[:6]} is placed, for {total:.2f}."


def total_of(run: RunContext) -> float:
    return sum(item["price"] * item["quantity"] for item in run.notes("cart"))


INSTRUCTIONS = "Order food for the user: find the dish on a menu, add it to the cart, and place the order."
TOOLS = [list_restaurants, get_menu, add_to_cart, place_order]
agent = Agent(INSTRUCTIONS, TOOLS, name="order-food")


def main() -> None:
    model = ScriptedModel(
        [
            ToolCall("list_restaurants"),
            ToolCall("get_menu", {"restaurant": "Green Bowl"}),
            ToolCall("add_to_cart", {"restaurant": "Green Bowl", "dish": "tomato soup", "quantity": 2}),
            ToolCall("place_order", {"total": 13}),
            "Two tomato soups are on their way from Green Bowl.",
        ]
    )
    with tempfile.TemporaryDirectory() as home:
        scripted = Agent(INSTRUCTIONS, TOOLS, model=model, home=home)
        with scripted.runs as runs:
            run = scripted.run("Order two tomato soups")
            print(f"The run is {run.status}: {run.waiting[0].tool} {run.waiting[0].arguments}")
            runs.approve(run.id)
            run = scripted.resume(run.id)
            for step in runs.timeline(run.id):
                print(f"{step.n:>2} {step.title}  {step.text}")


if __name__ == "__main__":
    main()
