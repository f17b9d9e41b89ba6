import pytest

from wellread.ingest.readers import READERS
from wellread.ingest.readers.source import Source

SOURCES = {
    ".py": (
        'import os\n\n# Why.\n@cached\ndef load():\n    return """\ndef not_code():\n"""\n\n'
        "class Shop:\n    rate = 2\n\n    async def sell(self):\n        pass\n\nmain()\n",
        [(1, ()), (3, ("load",)), (10, ("Shop",)), (13, ("Shop", "sell")), (16, ())],
    ),
    ".pyi": ("def unfinished(:\n    pass\n\ndef next_one():\n    pass\n", [(1, ("unfinished",)), (4, ("next_one",))]),
    ".ts": (
        "import x from 'y';\n\n/** Adds. */\nexport const add = (a, b) => {\n  if (a) {\n    return b;\n  }\n};\n\n"
        "export class Cart {\n  total(): number {\n    return 0;\n  }\n}\nrun();\n",
        [(1, ()), (3, ("add",)), (10, ("Cart",)), (11, ("Cart", "total")), (15, ())],
    ),
    ".go": (
        "package main\n\n// Run runs.\nfunc (s *Server) Run() error {\n\treturn nil\n}\n\ntype Shop struct {\n}\n",
        [(1, ()), (3, ("Run",)), (8, ("Shop",))],
    ),
    ".c": ("int x;\n\nstatic int *parse(char *s)\n{\n    while (s) {\n    }\n}\n", [(1, ()), (3, ("parse",))]),
    ".java": (
        "public class Shop {\n    @Override\n    public List<String> names(int n) throws X {\n    }\n}\n",
        [(1, ("Shop",)), (2, ("Shop", "names"))],
    ),
    ".rs": (
        "impl<T> Show for Shop<T> {\n    pub fn show(&self) {\n    }\n}\n",
        [(1, ("Shop",)), (2, ("Shop", "show"))],
    ),
    ".rb": ("class Shop\n  def sell\n    1\n  end\nend\n", [(1, ("Shop",)), (2, ("Shop", "sell"))]),
    ".yaml": ("class one: 1\n\nfunction two: 2\n", [(1, ())]),
}


@pytest.mark.parametrize("suffix", SOURCES)
def test_each_definition_is_a_block_under_its_name(suffix):
    source, expected = SOURCES[suffix]
    blocks = READERS["code"].read(Source(source.encode(), suffix)).blocks
    assert [(block.line, block.heading) for block in blocks] == expected
    assert "".join(block.text for block in blocks).replace("\n", "") == source.replace("\n", "")
