import pytest

from wellread.assistant.checking.intents import intent

ASKED = {
    "question": [
        "Hi, when does the lease end?",
        "Write down the rent",
        "Write a list of the fees",
        "Make a note of the rent",
        "Who drafted the lease?",
        "What does the translation clause say?",
        "What did the landlord say?",
        "Draft beer prices?",
        "Thanks, and the deposit?",
        "",
    ],
    "social": ["Hello there!", "Thanks, that helps.", "What can you do?", "Dzień dobry", "Дякую!", "你好"],
    "conversation": ["What did I ask first?", "Can you summarise our conversation?", "O co pytałem?"],
    "draft": [
        "Please write me a polite email to the mill",
        "The roof leaks. Draft a complaint.",
        "Napisz list do X",
        "Write a gift tag",
    ],
    "translation": ["Translate clause 4 into German", "Przetłumacz to", "Put the first rule into German"],
    "summary": ["Summarise lease.txt", "Write a short summary of the lease", "What is lease.txt about?"],
}


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind, texts in ASKED.items() for text in texts])
def test_intent(kind, text):
    assert intent(text) == kind
